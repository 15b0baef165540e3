#include "host/collect/import/profile.h"

#include "host/collect/import/bytes.h"
#include "host/resolve/resolver.h"

#include <linux/perf_event.h>

#define KERNEL_PATH "[kernel.kallsyms]"

enum {
    MAX_DEPTH = 1024
};

typedef struct {
    RowId row;
    RowId tenant;
} Process;

struct Profile {
    Writer *writer;
    Roster *roster;
    GuestNames *guests;
    Resolver *resolver;
    GHashTable *processes; // by PID
    GHashTable *events;    // the names of those sampled, which the reader owns
    GString *event_list;
    char *kernel_build_id;
    char *kernel_symbol;
    uint64_t kernel_address;
    uint64_t vcpu_samples, guest_samples;
};

Profile *profile_new(Writer *writer, Roster *roster, GuestNames *guests, char *const *debug_dirs)
{
    Profile *profile = g_new(Profile, 1);
    *profile = (Profile){
        .writer = writer,
        .roster = roster,
        .guests = guests,
        .resolver = resolver_new_offline(writer, debug_dirs),
        .processes = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .events = g_hash_table_new(NULL, NULL),
        .event_list = g_string_new(NULL),
    };
    return profile;
}

void profile_free(Profile *profile)
{
    resolver_free(profile->resolver);
    g_hash_table_unref(profile->processes);
    g_hash_table_unref(profile->events);
    g_string_free(profile->event_list, true);
    g_free(profile->kernel_build_id);
    g_free(profile->kernel_symbol);
    g_free(profile);
}

static RowId find_process(Profile *profile, const RosterThread *thread, const Owner *owner)
{
    int32_t pid = thread->id.pid;
    const Process *known = g_hash_table_lookup(profile->processes, GINT_TO_POINTER(pid));
    if (known && known->tenant == owner->tenant)
        return known->row;
    const RosterThread *leader = roster_find(profile->roster, pid) ?: thread;
    const char *name = pid == 0 ? "swapper" : leader->id.comm;
    bool shares_pids = owner->kind == TENANT_HOST || owner->kind == TENANT_SERVICE;
    Process process = { writer_new_id(profile->writer), owner->tenant };
    writer_put(profile->writer, "process", field_id("id", process.row),
               field_id("tenant", owner->tenant), field_text("name", *name ? name : NULL),
               field_figure("host_pid", pid), field_figure("pid", shares_pids ? pid : UNKNOWN));
    g_hash_table_insert(profile->processes, GINT_TO_POINTER(pid),
                        g_memdup2(&process, sizeof process));
    return process.row;
}

// The part of the call chain that follows the marker CONTEXT. If the sample itself was taken
// there, the part is at least its address.
static Chain take_chain(const TraceSample *sample, uint64_t context, uint64_t addresses[MAX_DEPTH])
{
    uint64_t own_context = sample->is_kernel ? PERF_CONTEXT_KERNEL : PERF_CONTEXT_USER;
    uint64_t present = own_context;
    size_t depth = 0;
    Bytes chain = { sample->chain, sample->chain_length * sizeof(uint64_t) };
    while (chain.left && depth < MAX_DEPTH) {
        uint64_t address = bytes_u64(&chain);
        if (address >= PERF_CONTEXT_MAX)
            present = address;
        else if (present == context && address)
            addresses[depth++] = address;
    }
    if (!depth && context == own_context)
        addresses[depth++] = sample->address;
    return (Chain){ addresses, depth };
}

static void place_in_host(Profile *profile, const TraceSample *sample, const RosterThread *thread,
                          const Owner *owner, SampleRow *row)
{
    uint64_t kernel[MAX_DEPTH], user[MAX_DEPTH];
    row->space = writer_name(profile->writer, sample->is_kernel ? "host-kernel" : "host-user");
    row->reason = writer_name(profile->writer, thread->open_exit);
    row->process = find_process(profile, thread, owner);
    row->stack = resolver_host_stack(profile->resolver,
                                     &(HostStack){ owner->tenant, thread->id.pid, thread->id.tid,
                                                   take_chain(sample, PERF_CONTEXT_KERNEL, kernel),
                                                   take_chain(sample, PERF_CONTEXT_USER, user) });
    profile->vcpu_samples += owner->vcpu != 0;
}

// perf's flag for the guest's mode errs both ways, so it counts only where the address may be that
// of a 32-bit kernel.
static void place_in_guest(Profile *profile, const TraceSample *sample, SampleRow *row)
{
    bool is_kernel = sample->address >> 63 || (sample->is_kernel && sample->address >> 30 == 3);
    GuestAddress address = { .address = sample->address, .is_kernel = is_kernel };
    row->space = writer_name(profile->writer, is_kernel ? "guest-kernel" : "guest-user");
    row->stack = resolver_push(profile->resolver, 0,
                               guest_names_frame(profile->guests, row->tenant, &address));
    profile->guest_samples++;
}

static void add_sample(Profile *profile, const TraceSample *sample, RosterThread *thread)
{
    const Owner *owner = roster_owner(profile->roster, thread);
    SampleRow row = { .tenant = owner->tenant, .vcpu = owner->vcpu, .count = 1 };
    if (sample->is_guest)
        place_in_guest(profile, sample, &row);
    else
        place_in_host(profile, sample, thread, owner, &row);
    writer_add(profile->writer, &row);
    if (g_hash_table_add(profile->events, (void *)sample->event))
        g_string_append_printf(profile->event_list, "%s%s", profile->event_list->len ? ", " : "",
                               sample->event);
}

static void add_build_id(Profile *profile, const TraceMap *map)
{
    if (!g_str_has_prefix(map->path, KERNEL_PATH)) {
        resolver_set_build_id(profile->resolver, map->path, map->build_id);
    } else if (*map->build_id) {
        g_free(profile->kernel_build_id);
        profile->kernel_build_id = g_strdup(map->build_id);
    }
}

// The kernel's own mapping is called "[kernel.kallsyms]_text", and has that symbol's address for
// its offset.
static void add_map(Profile *profile, int32_t pid, const TraceMap *map)
{
    if (map->is_kernel && g_str_has_prefix(map->path, KERNEL_PATH)) {
        add_build_id(profile, map);
        g_free(profile->kernel_symbol);
        profile->kernel_symbol = g_strdup(map->path + strlen(KERNEL_PATH));
        profile->kernel_address = map->file_offset;
    } else if (!map->is_kernel) {
        resolver_map(profile->resolver,
                     &(MapRecord){ .pid = pid,
                                   .start = map->start,
                                   .size = map->size,
                                   .file_offset = map->file_offset,
                                   .path = map->path,
                                   .build_id = *map->build_id ? map->build_id : NULL });
    }
}

static void add_process_event(Profile *profile, const TraceEvent *event)
{
    int32_t pid = event->current.pid;
    if (event->current.tid != pid)
        return;
    if (event->kind == TRACE_EXIT) {
        resolver_exit(profile->resolver, pid);
        return;
    }
    g_hash_table_remove(profile->processes, GINT_TO_POINTER(pid));
    if (event->kind == TRACE_FORK && event->time_ns)
        resolver_fork(profile->resolver, event->sched.thread.pid, pid, event->time_ns);
    else if (event->kind == TRACE_COMM && event->is_exec)
        resolver_exec(profile->resolver, pid, event->time_ns);
}

void profile_add(Profile *profile, const TraceEvent *event, RosterThread *current)
{
    if (event->kind == TRACE_SAMPLE)
        add_sample(profile, &event->sample, current);
    else if (event->kind == TRACE_MAP)
        add_map(profile, event->current.pid, &event->map);
    else if (event->kind == TRACE_BUILD_ID)
        add_build_id(profile, &event->map);
    else if (event->kind == TRACE_FORK || event->kind == TRACE_COMM || event->kind == TRACE_EXIT)
        add_process_event(profile, event);
}

void profile_finish(Profile *profile)
{
    if (!g_hash_table_size(profile->events))
        return;
    writer_set_meta(profile->writer, field_text("sample_event", profile->event_list->str));
    if (g_hash_table_size(profile->events) > 1)
        writer_warn(profile->writer, "the samples of several events are added together: %s",
                    profile->event_list->str);
    if (profile->vcpu_samples && !profile->guest_samples)
        writer_warn(profile->writer, "vCPUs were sampled, but the file has no guest addresses" HINT
                                     "next time use `perf kvm --host --guest record`");
    if (profile->kernel_build_id && profile->kernel_symbol)
        resolver_set_kernel(profile->resolver, profile->kernel_build_id, profile->kernel_symbol,
                            profile->kernel_address);
    resolver_finish(profile->resolver);
}
