#include "host/collect/guest_memory/guest_memory.h"

#include "base/worker.h"
#include "host/collect/bpf/loader.h"
#include "host/collect/guest_memory/view.h"
#include "host/collect/guest_memory/watch.h"
#include "host/guests/symbols/guest_names.h"
#include "mapping/tenant_map.h"

#include <bpf/bpf.h>
#include <unistd.h>

enum {
    MAX_BACKLOG = 16384,    // of one guest's requests
    START_WAIT_US = 700000, // from opening; collection has to start within a second
    UNDECIDED_PAUSE_US = 500000,
    MIN_STILL_LIMIT = 5,
};

typedef struct {
    GuestWalk walk;
    GuestPlace places[GUEST_MAX_FRAMES];
    GuestPlacesFunc *done; // NULL once it has been called
    void *data;
} FileRequest;

// While a thread has a scan, the collector's thread touches only its requests' `done`.
typedef struct {
    RowId tenant;
    GuestWatch *watch;
    GuestActivity activity;
    GPtrArray *requests;
    GuestEvents events;
} Scan;

typedef struct {
    RowId tenant;
    Scan *scan;        // the one under way, which then has the watch
    GuestWatch *watch; // or else
    GuestActivity activity;
    GPtrArray *requests;
    int64_t due_us; // of a scan that no sample asks for
    bool is_warned;
    bool is_gone;
} Guest;

struct MemoryGuests {
    const Collection *collection;
    int views;
    MemslotTable *memslots;
    GHashTable *guests; // by tenant
    Worker *worker;     // of Scan, by tenant
    int64_t opened_us;
    bool has_matched;
};

static void request_free(void *data)
{
    FileRequest *request = data;
    guest_places_clear(request->places, request->walk.depth);
    g_free(request);
}

static void complete_requests(GPtrArray *requests, bool has_places)
{
    for (unsigned i = 0; i < requests->len; i++) {
        FileRequest *request = requests->pdata[i];
        if (request->done)
            request->done(has_places ? request->places : NULL, request->data);
        request->done = NULL;
    }
}

static void scan_free(void *data)
{
    Scan *scan = data;
    g_clear_pointer(&scan->watch, guest_watch_free);
    g_clear_pointer(&scan->events.kallsyms, g_bytes_unref);
    g_clear_pointer(&scan->events.resources, g_array_unref);
    g_clear_error(&scan->events.fault);
    g_ptr_array_unref(scan->requests);
    g_free(scan);
}

static void guest_free(void *data)
{
    Guest *guest = data;
    g_clear_pointer(&guest->watch, guest_watch_free);
    g_ptr_array_unref(guest->requests);
    g_free(guest);
}

// Files come first, since the processes may not last.
static void run_scan(void *data)
{
    Scan *scan = data;
    for (unsigned i = 0; i < scan->requests->len; i++) {
        FileRequest *request = scan->requests->pdata[i];
        guest_watch_find_files(scan->watch, &request->walk, request->places);
    }
    guest_watch_examine(scan->watch, scan->activity, &scan->events);
}

static void start_scan(MemoryGuests *guests, Guest *guest)
{
    guest->scan = g_new(Scan, 1);
    *guest->scan =
        (Scan){ guest->tenant, g_steal_pointer(&guest->watch), guest->activity, guest->requests };
    guest->activity = (GuestActivity){ 0 };
    guest->requests = g_ptr_array_new_with_free_func(request_free);
    worker_add(guests->worker, guest->tenant, guest->scan);
}

static void pass_on_events(const Collection *collection, Guest *guest, const GuestEvents *events)
{
    if (events->has_lost_kernel)
        guest_names_set_kallsyms(collection->guest_names, guest->tenant, NULL);
    if (events->kallsyms)
        guest_names_set_kallsyms(collection->guest_names, guest->tenant, events->kallsyms);
    if (events->resources)
        guest_names_set_resources(collection->guest_names, guest->tenant, events->resources);

    const Tenant *tenant = tenant_map_get(collection->tenants, guest->tenant);
    if (!events->fault || guest->is_warned || guest->is_gone || !tenant)
        return;
    const char *cause = events->fault->message;
    writer_warn_onward(
        collection->writer, tenant->id, "%s: --guest-memory cannot read it: %s%s", tenant->name,
        cause,
        strstr(cause, HINT) ? "" : HINT "its samples still count; --guest-ssh can name them");
    guest->is_warned = true;
}

static void end_scan(void *job, void *data)
{
    Scan *scan = job;
    const MemoryGuests *guests = data;
    Guest *guest = g_hash_table_lookup(guests->guests, &scan->tenant);
    guest->scan = NULL;
    guest->watch = g_steal_pointer(&scan->watch);
    guest->due_us =
        scan->events.is_undecided ? g_get_monotonic_time() + UNDECIDED_PAUSE_US : INT64_MAX;
    complete_requests(scan->requests, true);
    pass_on_events(guests->collection, guest, &scan->events);
}

static const WorkerType memory_worker = {
    .name = "guest-memory",
    .threads = 4,
    .run = run_scan,
    .finish = end_scan,
    .free_job = scan_free,
};

// Starts the guest's scan if one is due. Returns whether we are through with the guest.
static gboolean serve(G_GNUC_UNUSED void *key, void *value, void *guests)
{
    Guest *guest = value;
    if (guest->scan)
        return false;
    if (guest->is_gone)
        complete_requests(guest->requests, false);
    else if (guest->activity.samples || g_get_monotonic_time() >= guest->due_us)
        start_scan(guests, guest);
    return guest->is_gone;
}

void memory_guests_deliver(MemoryGuests *guests)
{
    worker_finish(guests->worker, 0);
    g_hash_table_foreach_remove(guests->guests, serve, guests);
}

static void await_scans(MemoryGuests *guests, int64_t deadline_us)
{
    worker_finish(guests->worker, deadline_us - g_get_monotonic_time());
}

void memory_guests_await(MemoryGuests *guests)
{
    await_scans(guests, guests->opened_us + START_WAIT_US);
}

void memory_guests_deliver_all(MemoryGuests *guests, int64_t wait_us)
{
    int64_t deadline_us = g_get_monotonic_time() + wait_us;
    await_scans(guests, deadline_us);
    memory_guests_deliver(guests);
    await_scans(guests, deadline_us);
    FOR_EACH_VALUE(Guest, guest, guests->guests) {
        if (guest->scan)
            complete_requests(guest->scan->requests, false);
        complete_requests(guest->requests, false);
    }
}

void memory_guests_count_sample(MemoryGuests *guests, RowId tenant, bool was_walked)
{
    Guest *guest = g_hash_table_lookup(guests->guests, &tenant);
    if (!guest)
        return;
    guest->activity.samples++;
    guest->activity.walks += was_walked;
    if (!was_walked)
        writer_count(guests->collection->writer, "guest_samples_without_process", 1);
}

void memory_guests_find_files(MemoryGuests *guests, RowId tenant, const GuestWalk *walk,
                              GuestPlacesFunc *done, void *data)
{
    Guest *guest = g_hash_table_lookup(guests->guests, &tenant);
    if (!guest || !walk->depth || guest->requests->len >= MAX_BACKLOG) {
        done(NULL, data);
        return;
    }
    FileRequest *request = g_new(FileRequest, 1);
    *request = (FileRequest){ .done = done, .data = data };
    memcpy(&request->walk, walk, offsetof(GuestWalk, frames) + walk->depth * sizeof *walk->frames);
    g_ptr_array_add(guest->requests, request);
}

int memory_guests_views(const MemoryGuests *guests)
{
    return guests->views;
}

static void add_guest(MemoryGuests *guests, const Tenant *vm)
{
    unsigned still_limit = MAX(guests->collection->settings->sample_hz / 2, MIN_STILL_LIMIT);
    Guest *guest = g_new(Guest, 1);
    *guest = (Guest){ .tenant = vm->id,
                      .watch = guest_watch_new(vm->host_pid, guests->memslots, guests->views,
                                               still_limit),
                      .requests = g_ptr_array_new_with_free_func(request_free) };
    g_hash_table_insert(guests->guests, &guest->tenant, guest);
    guests->has_matched = true;
    start_scan(guests, guest);
}

static void on_tenant(const Tenant *tenant, TenantEvent event, void *data)
{
    MemoryGuests *guests = data;
    Guest *guest = g_hash_table_lookup(guests->guests, &tenant->id);
    if (guest)
        guest->is_gone = event == TENANT_GONE || event == TENANT_FORGOTTEN;
    else if (tenant->kind == TENANT_VM && tenant->host_pid && !tenant->is_gone &&
             guest_options_want_memory(guests->collection->settings->guests, tenant->name))
        add_guest(guests, tenant);
}

static void *guests_open(Collection *collection, GError **error)
{
    const CollectSettings *settings = collection->settings;
    if (!settings->guests || !settings->guests->memory || !settings->sample_hz)
        return NULL;
    if (!loader_prepare(settings, error)) {
        g_prefix_error(error, "--guest-memory: ");
        return NULL;
    }
    int views = bpf_map_create(BPF_MAP_TYPE_HASH, "guest_views", sizeof(ViewKey), sizeof(GuestView),
                               MAX_VIEWED_VCPUS, NULL);
    if (views < 0)
        return loader_fail("--guest-memory: cannot make a BPF map", error);

    MemoryGuests *guests = g_new(MemoryGuests, 1);
    *guests = (MemoryGuests){
        .collection = collection,
        .views = views,
        .memslots = memslot_table_new(),
        .guests = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, guest_free),
        .worker = worker_new(&memory_worker, guests),
        .opened_us = g_get_monotonic_time(),
    };
    tenant_map_watch(collection->tenants, on_tenant, guests);
    return collection->memory_guests = guests;
}

static void guests_stop(void *state)
{
    const MemoryGuests *guests = state;
    if (!guests->has_matched)
        writer_warn(guests->collection->writer,
                    "--guest-memory: no guest matches" HINT "virtprof list shows their names");
}

// A thread that still has a scan holds all that it needs, and is left behind.
static void guests_free(void *state)
{
    MemoryGuests *guests = state;
    tenant_map_unwatch(guests->collection->tenants, on_tenant, guests);
    worker_free(guests->worker);
    g_hash_table_unref(guests->guests);
    memslot_table_unref(guests->memslots);
    close(guests->views);
    g_free(guests);
}

// It opens early, so that its search for kernels runs while the ledger loads. What it finds goes to
// the guests' names only in the calls that the sampler makes, and the sampler needs those names.
const Source guest_memory_source = {
    .name = "guest-memory",
    .provides = PART_MEMORY_GUESTS,
    .needs = PART_TENANTS,
    .open = guests_open,
    .stop = guests_stop,
    .free = guests_free,
};
