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
    MAX_BACKLOG = 16384, // of one guest's requests
    // Of the stacks that wait. Past these, a sample has only what frame pointers gave.
    MAX_GUEST_BYTES = 32 << 20,
    MAX_HOST_BYTES = 128 << 20,
    START_WAIT_US = 700000,            // from opening; collection has to start within a second
    PATIENCE_US = 15 * G_USEC_PER_SEC, // at the end, for a scan
    UNDECIDED_PAUSE_US = 500000,
    MIN_STILL_LIMIT = 5,
};

typedef struct {
    GuestSample sample;   // first, so that a request can stand for it
    GuestStackFunc *done; // NULL once it has been called
    void *data;
} StackRequest;

// While a thread has a scan, the collector's thread touches only its requests' `done`, and
// reads their walks.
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
    size_t bytes;   // of the stacks in these and in the scan's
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
    size_t bytes;       // the sum of the guests'
    int64_t opened_us;
    bool has_matched;
};

static void request_free(void *data)
{
    StackRequest *request = data;
    guest_stack_clear(&request->sample.stack);
    g_free(request->sample.walk);
    g_free(request);
}

static void complete_request(StackRequest *request, bool was_scanned)
{
    const GuestSample *sample = &request->sample;
    bool has_stack = was_scanned && sample->stack.frames;
    g_auto(GuestStack) plain = has_stack ? (GuestStack){ 0 } : guest_stack_of_walk(sample->walk);
    request->done(has_stack ? &sample->stack : &plain, request->data);
    request->done = NULL;
}

static void complete_requests(MemoryGuests *guests, Guest *guest, GPtrArray *requests,
                              bool were_scanned)
{
    for (unsigned i = 0; i < requests->len; i++) {
        StackRequest *request = requests->pdata[i];
        if (!request->done)
            continue;
        complete_request(request, were_scanned);
        guest->bytes -= request->sample.walk->copied;
        guests->bytes -= request->sample.walk->copied;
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

// Stacks come first, since the processes may not last.
static void run_scan(void *data)
{
    Scan *scan = data;
    void **unwinder = worker_thread_data();
    *unwinder = *unwinder ?: user_unwinder_new();
    guest_watch_find_stacks(scan->watch, *unwinder, (GuestSample **)scan->requests->pdata,
                            scan->requests->len);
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
    MemoryGuests *guests = data;
    Guest *guest = g_hash_table_lookup(guests->guests, &scan->tenant);
    guest->scan = NULL;
    guest->watch = g_steal_pointer(&scan->watch);
    guest->due_us =
        scan->events.is_undecided ? g_get_monotonic_time() + UNDECIDED_PAUSE_US : INT64_MAX;
    complete_requests(guests, guest, scan->requests, true);
    pass_on_events(guests->collection, guest, &scan->events);
}

static const WorkerType memory_worker = {
    .name = "guest-memory",
    .threads = 4,
    .run = run_scan,
    .finish = end_scan,
    .free_job = scan_free,
    .free_thread_data = (GDestroyNotify)user_unwinder_free,
};

// Starts the guest's scan if one is due. Returns whether we are through with the guest.
static gboolean serve(G_GNUC_UNUSED void *key, void *value, void *guests)
{
    Guest *guest = value;
    if (guest->scan)
        return false;
    if (guest->is_gone)
        complete_requests(guests, guest, guest->requests, false);
    else if (guest->activity.samples || g_get_monotonic_time() >= guest->due_us)
        start_scan(guests, guest);
    return guest->is_gone;
}

void memory_guests_deliver(MemoryGuests *guests)
{
    worker_finish(guests->worker, 0);
    g_hash_table_foreach_remove(guests->guests, serve, guests);
}

void memory_guests_await(MemoryGuests *guests)
{
    worker_finish(guests->worker, guests->opened_us + START_WAIT_US - g_get_monotonic_time());
}

void memory_guests_deliver_all(MemoryGuests *guests)
{
    worker_drain(guests->worker, PATIENCE_US);
    memory_guests_deliver(guests);
    worker_drain(guests->worker, PATIENCE_US);
    FOR_EACH_VALUE(Guest, guest, guests->guests) {
        if (guest->scan)
            complete_requests(guests, guest, guest->scan->requests, false);
        complete_requests(guests, guest, guest->requests, false);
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

void memory_guests_find_stack(MemoryGuests *guests, RowId tenant, GuestWalk *walk,
                              GuestStackFunc *done, void *data)
{
    Guest *guest = g_hash_table_lookup(guests->guests, &tenant);
    StackRequest *request = g_new(StackRequest, 1);
    *request = (StackRequest){ { walk }, done, data };
    if (!guest || guest->requests->len >= MAX_BACKLOG) {
        complete_request(request, false);
        request_free(request);
        return;
    }
    if (guest->bytes > MAX_GUEST_BYTES || guests->bytes > MAX_HOST_BYTES) {
        guest_walk_drop_copies(walk);
        walk = request->sample.walk = g_realloc(walk, guest_walk_size(walk));
    }
    guest->bytes += walk->copied;
    guests->bytes += walk->copied;
    g_ptr_array_add(guest->requests, request);
}

int memory_guests_views(const MemoryGuests *guests)
{
    return guests->views;
}

static void add_guest(MemoryGuests *guests, const Tenant *vm)
{
    const CollectSettings *settings = guests->collection->settings;
    unsigned still_limit = MAX(settings->sample_hz / 2, MIN_STILL_LIMIT);
    Guest *guest = g_new(Guest, 1);
    *guest = (Guest){ .tenant = vm->id,
                      .watch = guest_watch_new(vm->host_pid, guests->memslots, guests->views,
                                               still_limit, settings->call_graph != CALL_GRAPH_FP),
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
