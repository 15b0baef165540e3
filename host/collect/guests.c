// The `guests` source: it reads each guest's own side of steal, and has its frames named.
#include "guest/wire.h"
#include "host/collect/source.h"
#include "host/guests/steal/account.h"
#include "host/guests/steal/poller.h"
#include "host/guests/steal/sockets.h"
#include "host/guests/steal/stream.h"
#include "host/guests/symbols/guest_names.h"
#include "mapping/domain.h"
#include "mapping/tenant_map.h"

#include <glib-unix.h>
#include <unistd.h>

enum {
    QUIET_S = 5,        // a helper that has said nothing for this long is not relied on
    ASK_LIBVIRT_S = 10, // while some guest's address is wanted
    POLL_MS = 250,
    LIBVIRT_TIMEOUT_MS = 5000,
    ACCEPTS_AN_INTERVAL = 1024,
};

typedef enum {
    CHANNEL_SSH,
    CHANNEL_VSOCK,
    CHANNEL_SERIAL,
    CHANNEL_COUNT,
} Channel;

typedef struct {
    Collection *collection;
    GuestOptions options; // borrowed, and empty where none were given
    GuestNames *names;
    StealPoller *poller;
    guint poll_timer;
    GHashTable *vms; // by tenant
    bool is_watching;
    int vsock_fd;
    guint vsock_watch;
    int accepts_left;
    int64_t asked_libvirt_us;
} Guests;

typedef struct {
    Guests *guests;
    const Tenant *tenant;
    GuestAccount *account; // NULL until it is heard
    HelperStream *streams[CHANNEL_COUNT];
    int64_t heard_us;
    uint32_t cid;
} Vm;

static void vm_free(void *data)
{
    Vm *vm = data;
    for (Channel channel = 0; channel < CHANNEL_COUNT; channel++)
        helper_stream_free(vm->streams[channel]);
    steal_poller_poll(vm->guests->poller, vm->tenant->id, NULL);
    guest_account_free(vm->account);
    g_free(vm);
}

static void vm_add_reading(Vm *vm, const Reading *reading)
{
    if (!vm->account)
        vm->account = guest_account_new();
    guest_account_add(vm->account, vm->tenant, reading, vm->guests->collection->writer);
}

static void vm_on_helper_reading(const Reading *reading, void *data)
{
    Vm *vm = data;
    vm->heard_us = g_get_monotonic_time();
    vm_add_reading(vm, reading);
}

// A guest has one stream on each channel: a new one takes the place of the last.
static void vm_add_stream(Vm *vm, Channel channel, int fd)
{
    helper_stream_free(vm->streams[channel]);
    vm->streams[channel] = helper_stream_new(fd, vm_on_helper_reading, vm);
}

static GuestIdentity vm_identity(const Vm *vm)
{
    const Tenant *tenant = vm->tenant;
    return (GuestIdentity){ .name = tenant->name,
                            .address = tenant->domain ? tenant->domain->addresses[0] : NULL,
                            .host_pid = tenant->host_pid };
}

// A port of our name in a domain's XML is there for us, so it needs no option.
static void vm_connect_serial(Vm *vm)
{
    const Domain *domain = vm->tenant->domain;
    const char *given = guest_paths_find(vm->guests->options.serials, vm->tenant->name);
    const char *path = given
                           ?: domain ? g_hash_table_lookup(domain->channels, WIRE_SERIAL_NAME)
                                     : NULL;
    if (!path || vm->streams[CHANNEL_SERIAL])
        return;
    g_autoptr(GError) error = NULL;
    int fd = serial_connect(path, &error);
    if (fd >= 0)
        vm_add_stream(vm, CHANNEL_SERIAL, fd);
    else if (given && !vm->account)
        writer_warn_onward(vm->guests->collection->writer, vm->tenant->id, "%s: %s",
                           vm->tenant->name, error->message);
}

static void vm_tick(Vm *vm)
{
    for (Channel channel = 0; channel < CHANNEL_COUNT; channel++) {
        HelperStream **stream = &vm->streams[channel];
        int64_t dropped = *stream ? helper_stream_take_dropped(*stream) : 0;
        if (dropped)
            writer_count(vm->guests->collection->writer, "guest_lines_dropped", dropped);
        if (*stream && !helper_stream_renew(*stream))
            g_clear_pointer(stream, helper_stream_free);
    }
    vm_connect_serial(vm);
}

// While a guest's helper is heard, its files are left alone.
static void vm_poll(const Vm *vm)
{
    if (vm->heard_us && g_get_monotonic_time() - vm->heard_us < QUIET_S * G_TIME_SPAN_SECOND)
        return;
    g_autoptr(GuestRoot) root = guest_names_get_root(vm->guests->names, vm->tenant->id);
    steal_poller_poll(vm->guests->poller, vm->tenant->id, root);
}

static gboolean on_poll_timer(void *guests)
{
    FOR_EACH_VALUE(const Vm, vm, ((Guests *)guests)->vms)
        vm_poll(vm);
    return G_SOURCE_CONTINUE;
}

static Vm *find_vm(const Guests *guests, TenantId tenant)
{
    return g_hash_table_lookup(guests->vms, GSIZE_TO_POINTER(tenant));
}

static void update_vm(Guests *guests, const Tenant *tenant)
{
    Vm *vm = find_vm(guests, tenant->id);
    if (!vm) {
        vm = g_new(Vm, 1);
        *vm = (Vm){ guests, tenant };
        g_hash_table_insert(guests->vms, GSIZE_TO_POINTER(tenant->id), vm);
    }
    if (guests->vsock_fd >= 0)
        vm->cid = tenant->domain ? tenant->domain->vsock_cid : vsock_find_cid(tenant->host_pid);
    GuestIdentity identity = vm_identity(vm);
    guest_names_identify(guests->names, tenant->id, &identity);
    vm_connect_serial(vm);
}

static void on_tenant(const Tenant *tenant, TenantEvent event, void *data)
{
    Guests *guests = data;
    if (tenant->kind != TENANT_VM)
        return;
    if (event == TENANT_FORGOTTEN)
        guest_names_forget(guests->names, tenant->id);
    else if (!tenant->is_gone)
        update_vm(guests, tenant);
    else if (g_hash_table_remove(guests->vms, GSIZE_TO_POINTER(tenant->id)))
        guest_names_end(guests->names, tenant->id);
}

static void on_poll(RowId tenant, const Reading *reading, int helper_fd, void *data)
{
    Vm *vm = find_vm(data, tenant);
    if (vm && reading)
        vm_add_reading(vm, reading);
    else if (vm)
        vm_add_stream(vm, CHANNEL_SSH, helper_fd);
    else if (helper_fd >= 0)
        close(helper_fd);
}

// NULL unless exactly one VM has it.
static Vm *find_vm_by_cid(const Guests *guests, uint32_t cid)
{
    Vm *found = NULL;
    FOR_EACH_VALUE(Vm, vm, guests->vms) {
        if (vm->cid == cid && found)
            return NULL;
        if (vm->cid == cid)
            found = vm;
    }
    return found;
}

static gboolean on_vsock(int listener, GIOCondition condition G_GNUC_UNUSED, void *data)
{
    Guests *guests = data;
    uint32_t cid;
    int fd = vsock_accept(listener, &cid);
    Vm *vm = fd >= 0 && cid ? find_vm_by_cid(guests, cid) : NULL;
    if (vm)
        vm_add_stream(vm, CHANNEL_VSOCK, fd);
    else if (fd >= 0)
        close(fd);
    if (--guests->accepts_left > 0)
        return G_SOURCE_CONTINUE;
    guests->vsock_watch = 0;
    return G_SOURCE_REMOVE;
}

static void renew_vsock(Guests *guests)
{
    guests->accepts_left = ACCEPTS_AN_INTERVAL;
    if (guests->vsock_fd >= 0 && !guests->vsock_watch)
        guests->vsock_watch = g_unix_fd_add(guests->vsock_fd, G_IO_IN, on_vsock, guests);
}

static bool is_address_wanted(const Guests *guests)
{
    g_autoptr(GList) vms = guests->options.logins ? g_hash_table_get_values(guests->vms) : NULL;
    for (const GList *vm = vms; vm; vm = vm->next) {
        GuestIdentity identity = vm_identity(vm->data);
        if (guest_root_lacks_address(&guests->options, &identity))
            return true;
    }
    return false;
}

static void *guests_open(Collection *collection, GError **error G_GNUC_UNUSED)
{
    const CollectSettings *settings = collection->settings;
    Guests *guests = g_new0(Guests, 1);
    guests->collection = collection;
    guests->options = settings->guests ? *settings->guests : (GuestOptions){ 0 };
    guests->poller = steal_poller_new(on_poll, guests);
    guests->vms = g_hash_table_new_full(NULL, NULL, NULL, vm_free);
    guests->names = collection->guest_names =
        guest_names_new(collection->writer, &(GuestNamesSettings){
                                                .options = settings->guests,
                                                .debug_dirs = settings->debug_dirs,
                                                .is_live = true,
                                                .is_endless = settings->is_endless,
                                                .show_progress = settings->show_progress,
                                            });
    g_autoptr(GError) fault = NULL;
    unsigned port = guests->options.vsock_port;
    guests->vsock_fd = port ? vsock_listen(port, &fault) : -1;
    if (fault)
        writer_warn(collection->writer, "%s", fault->message);
    return guests;
}

static gboolean begin_watching(void *state)
{
    Guests *guests = state;
    guests->is_watching = true;
    tenant_map_watch(guests->collection->tenants, on_tenant, guests);
    renew_vsock(guests);
    if (guest_options_give_files(&guests->options))
        guests->poll_timer = g_timeout_add(POLL_MS, on_poll_timer, guests);
    guests->asked_libvirt_us = g_get_monotonic_time();
    return G_SOURCE_REMOVE;
}

// Logging in waits until every source's window has opened.
static void guests_start(void *state)
{
    g_idle_add_full(G_PRIORITY_DEFAULT, begin_watching, state, NULL);
}

static void guests_flush(void *state, const Tick *tick G_GNUC_UNUSED)
{
    Guests *guests = state;
    if (g_idle_remove_by_data(guests))
        begin_watching(guests);
    FOR_EACH_VALUE(Vm, vm, guests->vms)
        vm_tick(vm);
    renew_vsock(guests);
    guest_names_tick(guests->names);
    int64_t now_us = g_get_monotonic_time();
    if (now_us - guests->asked_libvirt_us >= ASK_LIBVIRT_S * G_TIME_SPAN_SECOND &&
        is_address_wanted(guests)) {
        guests->asked_libvirt_us = now_us;
        tenant_map_ask_libvirt(guests->collection->tenants);
    }
}

static void stop_watching(Guests *guests)
{
    g_idle_remove_by_data(guests);
    if (guests->is_watching)
        tenant_map_unwatch(guests->collection->tenants, on_tenant, guests);
    guests->is_watching = false;
    g_clear_handle_id(&guests->vsock_watch, g_source_remove);
    g_clear_handle_id(&guests->poll_timer, g_source_remove);
    g_hash_table_remove_all(guests->vms);
}

static void guests_finish(void *state)
{
    Guests *guests = state;
    bool is_endless = guests->collection->settings->is_endless;
    if (!is_endless && is_address_wanted(guests)) {
        tenant_map_ask_libvirt(guests->collection->tenants);
        tenant_map_await_libvirt(guests->collection->tenants, LIBVIRT_TIMEOUT_MS, NULL);
    }
    stop_watching(guests);
    // Whoever ends an endless run wants it over, and has had the names as they came.
    if (!is_endless)
        guest_names_finish(guests->names);
}

static void guests_free(void *state)
{
    Guests *guests = state;
    stop_watching(guests);
    guest_names_free(guests->names);
    steal_poller_free(guests->poller);
    g_hash_table_unref(guests->vms);
    if (guests->vsock_fd >= 0)
        close(guests->vsock_fd);
    g_free(guests);
}

const Source guests_source = {
    .name = "guests",
    .is_required = true,
    .provides = PART_GUEST_NAMES,
    .needs = PART_TENANTS,
    .open = guests_open,
    .start = guests_start,
    .flush = guests_flush,
    .finish = guests_finish,
    .free = guests_free,
};
