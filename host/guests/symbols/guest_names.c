#include "host/guests/symbols/guest_names.h"

#include "host/guests/resources.h"
#include "host/guests/sessions.h"
#include "host/resolve/frame_rows.h"
#include "mapping/container_names.h"

enum {
    LATE_SECONDS = 2, // the last samples of a guest reach us after the event of its end
    // Of one guest. A full cache starts afresh, which costs only some rows that repeat others.
    MAX_CACHED_FRAMES = 65536,
};

// The rows that one guest has in this epoch and boot.
typedef struct {
    GHashTable *frames;    // of Frame
    GHashTable *modules;   // what describes a module -> the id of a row that is not yet named
    GHashTable *contained; // the ids of processes whose container is known
    int64_t gone_us;       // 0 while it lives
    bool has_ended;        // it has been gone for long enough, and no more names are requested
    bool is_forgotten;     // it goes once its thread has ended
} Guest;

typedef struct {
    uint64_t address;
    uint64_t file_offset;
    RowId module;
    RowId id;
} Frame;

struct GuestNames {
    Writer *writer;
    GuestNamesSettings settings;
    GuestSessions *sessions;
    GHashTable *guests; // by tenant
    int64_t epoch;

    // For the guests' threads, under the lock.
    GMutex lock;
    GHashTable *settled; // the ids of modules whose boot has been decided
    GHashTable *named;   // what describes a module -> its id
    GHashTable *devices; // ResourceRows, by tenant
};

static guint frame_hash(const void *data)
{
    const Frame *frame = data;
    return (guint)(frame->address + frame->file_offset) * 31 + (guint)frame->module;
}

static gboolean frame_equal(const void *a, const void *b)
{
    return memcmp(a, b, offsetof(Frame, id)) == 0;
}

static void guest_free(void *data)
{
    Guest *guest = data;
    g_hash_table_unref(guest->frames);
    g_hash_table_unref(guest->modules);
    g_hash_table_unref(guest->contained);
    g_free(guest);
}

static void guest_start_afresh(Guest *guest)
{
    g_hash_table_remove_all(guest->frames);
    g_hash_table_remove_all(guest->modules);
    g_hash_table_remove_all(guest->contained);
}

static Guest *find_guest(GuestNames *names, RowId tenant)
{
    Guest *guest = g_hash_table_lookup(names->guests, GSIZE_TO_POINTER(tenant));
    if (!guest) {
        guest = g_new0(Guest, 1);
        guest->frames = g_hash_table_new_full(frame_hash, frame_equal, g_free, NULL);
        guest->modules = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
        guest->contained = g_hash_table_new(NULL, NULL);
        g_hash_table_insert(names->guests, GSIZE_TO_POINTER(tenant), guest);
    }
    return guest;
}

// A module may hold frames from both sides of a reboot that was seen late. The first verdict
// stands, so `symbolize` never takes the earlier frames for the later boot's.
static void settle(void *data, const SymbolRequest *request, const char *boot_id)
{
    GuestNames *names = data;
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&names->lock);
    if (request->module && g_hash_table_add(names->settled, GSIZE_TO_POINTER(request->module)) &&
        boot_id)
        writer_put(names->writer, "module", field_id("id", request->module),
                   field_text("boot_id", boot_id));
}

static RowId add_module(GuestNames *names, const ModuleRow *module, const SymbolRequest *request)
{
    RowId id = module_row_add(names->writer, module);
    GuestStamp stamp = request->stamp;
    if (request->pid)
        writer_put(names->writer, "module", field_id("id", id), field_figure("pid", request->pid),
                   field_text("container_id", request->container_id));
    if (stamp.size)
        writer_put(names->writer, "module", field_id("id", id),
                   field_figure("file_size", stamp.size),
                   field_bits("file_mtime_s", stamp.mtime_s));
    return id;
}

static RowId find_named_module(GuestNames *names, const SymbolRequest *request,
                               const SymbolResult *result)
{
    g_autofree char *key = symbol_result_module_key(request, result);
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&names->lock);
    RowId id = GPOINTER_TO_SIZE(g_hash_table_lookup(names->named, key));
    if (!id) {
        id = add_module(names,
                        &(ModuleRow){ request->tenant, result->module, result->path,
                                      result->build_id, request->boot_id },
                        request);
        g_hash_table_insert(names->named, g_steal_pointer(&key), GSIZE_TO_POINTER(id));
    }
    return id;
}

static void write_result(void *data, const SymbolRequest *request, const SymbolResult *result)
{
    GuestNames *names = data;
    frame_row_name(names->writer,
                   &(FrameName){ request->frame, find_named_module(names, request, result),
                                 result->file_offset, result->function, result->inlined,
                                 result->is_inferred, result->distance });
}

static void warn(void *data, RowId tenant, const char *text, bool is_fatal G_GNUC_UNUSED)
{
    writer_warn_onward(((GuestNames *)data)->writer, tenant, "%s", text);
}

static void name_devices(void *data, RowId tenant, const GArray *resources)
{
    GuestNames *names = data;
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&names->lock);
    void *key = GSIZE_TO_POINTER(tenant);
    if (!g_hash_table_contains(names->devices, key))
        g_hash_table_insert(names->devices, key, resource_rows_new(names->writer, tenant));
    resource_rows_put(g_hash_table_lookup(names->devices, key), resources);
}

static void name_container(void *data, const SymbolRequest *request, const char *name)
{
    writer_put(((GuestNames *)data)->writer, "process", field_id("id", request->process),
               field_text("container", name));
}

static void forget_devices(GuestNames *names, void *tenant)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&names->lock);
    g_hash_table_remove(names->devices, tenant);
}

GuestNames *guest_names_new(Writer *writer, const GuestNamesSettings *settings)
{
    GuestNames *names = g_new0(GuestNames, 1);
    names->writer = writer;
    names->settings = *settings;
    names->sessions = guest_sessions_new(
        settings, &(GuestSink){ settle, write_result, warn, names, name_devices, name_container });
    names->guests = g_hash_table_new_full(NULL, NULL, NULL, guest_free);
    names->epoch = writer_epoch(writer);
    g_mutex_init(&names->lock);
    names->settled = g_hash_table_new(NULL, NULL);
    names->named = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    names->devices = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)resource_rows_free);
    return names;
}

void guest_names_free(GuestNames *names)
{
    if (!names)
        return;
    guest_sessions_free(names->sessions);
    g_hash_table_unref(names->guests);
    g_hash_table_unref(names->settled);
    g_hash_table_unref(names->named);
    g_hash_table_unref(names->devices);
    g_mutex_clear(&names->lock);
    g_free(names);
}

void guest_names_identify(GuestNames *names, RowId tenant, const GuestIdentity *identity)
{
    find_guest(names, tenant);
    guest_sessions_identify(names->sessions, tenant, identity);
}

static void follow_epoch(GuestNames *names)
{
    if (names->epoch == writer_epoch(names->writer))
        return;
    names->epoch = writer_epoch(names->writer);
    g_autoptr(GList) guests = g_hash_table_get_values(names->guests);
    for (const GList *guest = guests; guest; guest = guest->next)
        guest_start_afresh(guest->data);
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&names->lock);
    g_hash_table_remove_all(names->settled);
    g_hash_table_remove_all(names->named);
}

// Code without a file is its process's own.
static char *make_module_key(const SymbolRequest *request)
{
    if (!request->path)
        return g_strdup(request->is_kernel ? "[kernel]" : "");
    return g_str_equal(request->path, GUEST_ANON)
               ? g_strdup_printf(GUEST_ANON "%d", request->pid)
               : guest_file_key(request->path, request->stamp, request->container_id);
}

static RowId find_module(GuestNames *names, Guest *guest, const SymbolRequest *request)
{
    g_autofree char *key = make_module_key(request);
    RowId id = GPOINTER_TO_SIZE(g_hash_table_lookup(guest->modules, key));
    if (!id) {
        ModuleRow module = { request->tenant, request->is_kernel ? "[kernel]" : NULL,
                             request->path };
        id = add_module(names, &module, request);
        g_hash_table_insert(guest->modules, g_steal_pointer(&key), GSIZE_TO_POINTER(id));
    }
    return id;
}

static SymbolRequest describe_address(RowId tenant, const GuestAddress *address)
{
    SymbolRequest request = { tenant, .is_kernel = address->is_kernel,
                              .address = address->address };
    if (address->path && !address->is_kernel) {
        request.path = (char *)address->path;
        request.file_offset = address->file_offset;
        request.stamp = address->stamp;
        request.pid = address->pid;
        request.container_id = (char *)address->container_id;
    }
    return request;
}

static void request_name(GuestNames *names, const Guest *guest, SymbolRequest request)
{
    const GuestNamesSettings *settings = &names->settings;
    request.seen_us = settings->is_live ? g_get_real_time() : settings->start_us;
    if (!guest->has_ended &&
        (guest_options_give_files(settings->options) ||
         (request.is_kernel && settings->options && settings->options->memory)))
        session_queue_add_request(
            guest_session_queue(guest_sessions_get(names->sessions, request.tenant)), &request);
}

RowId guest_names_frame(GuestNames *names, RowId tenant, const GuestAddress *address)
{
    follow_epoch(names);
    Guest *guest = find_guest(names, tenant);
    SymbolRequest request = describe_address(tenant, address);
    request.module = find_module(names, guest, &request);
    // Processes share the frames of a file, wherever they map it.
    bool is_in_file = request.path && !g_str_equal(request.path, GUEST_ANON);
    Frame frame = { is_in_file ? 0 : address->address, address->file_offset, request.module };
    const Frame *known = g_hash_table_lookup(guest->frames, &frame);
    if (known)
        return known->id;

    if (g_hash_table_size(guest->frames) == MAX_CACHED_FRAMES)
        g_hash_table_remove_all(guest->frames);
    frame.id = writer_new_id(names->writer);
    g_hash_table_add(guest->frames, g_memdup2(&frame, sizeof frame));
    writer_put(names->writer, "frame", field_id("id", frame.id),
               field_text("space", address->is_kernel ? "guest-kernel" : "guest-user"),
               field_id("module", frame.module), field_bits("address", address->address),
               field_figure("file_offset", address->path ? (Figure)frame.file_offset : UNKNOWN));
    request.frame = frame.id;
    request_name(names, guest, request);
    return frame.id;
}

void guest_names_set_container(GuestNames *names, RowId tenant, RowId process, const char *id)
{
    Guest *guest = find_guest(names, tenant);
    if (g_hash_table_size(guest->contained) == MAX_CACHED_FRAMES)
        g_hash_table_remove_all(guest->contained);
    if (!g_hash_table_add(guest->contained, GSIZE_TO_POINTER(process)))
        return;
    g_autofree char *name = container_short_name(id);
    writer_put(names->writer, "process", field_id("id", process), field_text("container", name),
               field_text("container_id", id));
    if (!g_str_equal(name, id))
        request_name(names, guest, (SymbolRequest){ tenant, process, .container_id = (char *)id });
}

void guest_names_set_kallsyms(GuestNames *names, RowId tenant, GBytes *text)
{
    GuestSession *session = guest_sessions_get(names->sessions, tenant);
    guest_session_set_kallsyms(session, text);
    if (session_queue_take_outdated(guest_session_queue(session)))
        guest_start_afresh(find_guest(names, tenant));
}

void guest_names_want_resources(GuestNames *names, RowId tenant)
{
    if (g_hash_table_contains(names->guests, GSIZE_TO_POINTER(tenant)))
        session_queue_want_resources(
            guest_session_queue(guest_sessions_get(names->sessions, tenant)));
}

void guest_names_set_resources(GuestNames *names, RowId tenant, const GArray *resources)
{
    name_devices(names, tenant, resources);
}

GuestRoot *guest_names_get_root(GuestNames *names, RowId tenant)
{
    return session_queue_get_root(guest_session_queue(guest_sessions_get(names->sessions, tenant)));
}

void guest_names_end(GuestNames *names, RowId tenant)
{
    find_guest(names, tenant)->gone_us = g_get_monotonic_time();
}

void guest_names_forget(GuestNames *names, RowId tenant)
{
    Guest *guest = find_guest(names, tenant);
    guest->gone_us = guest->gone_us ?: g_get_monotonic_time();
    guest->is_forgotten = true;
}

static void advance(GuestNames *names, int64_t gone_before_us)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, names->guests);
    for (void *tenant, *value; g_hash_table_iter_next(&iterator, &tenant, &value);) {
        Guest *guest = value;
        GuestSession *session = guest_sessions_get(names->sessions, GPOINTER_TO_SIZE(tenant));
        if (session_queue_take_outdated(guest_session_queue(session)))
            guest_start_afresh(guest);
        guest->has_ended = guest->gone_us && guest->gone_us < gone_before_us;
        if (guest->has_ended)
            guest_session_end(session, GUEST_GONE);
        if (guest->is_forgotten &&
            guest_sessions_release(names->sessions, GPOINTER_TO_SIZE(tenant))) {
            forget_devices(names, tenant);
            g_hash_table_iter_remove(&iterator);
        }
    }
}

void guest_names_tick(GuestNames *names)
{
    advance(names, g_get_monotonic_time() - LATE_SECONDS * G_TIME_SPAN_SECOND);
}

void guest_names_finish(GuestNames *names)
{
    advance(names, INT64_MAX);
    guest_sessions_finish(names->sessions);
}
