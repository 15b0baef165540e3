#include "host/import/profile.h"

#include "host/import/bytes.h"
#include "host/import/named_frames.h"
#include "host/resolve/host_files.h"
#include "host/resolve/resolver.h"

#include <linux/perf_event.h>

#define KERNEL_PATH "[kernel.kallsyms]"

typedef struct {
    RowId row;
    RowId tenant;
    char name[TRACE_COMM_SIZE];
} Process;

struct Profile {
    Writer *writer;
    TraceThreads *threads;
    GuestNames *guests;
    Resolver *resolver;
    SampledEvents *events;
    const Provenance *provenance;
    NamedFrames *named_frames;
    GHashTable *processes; // by PID, or by TID where that is unknown
    char *kernel_build_id;
    char *kernel_symbol;
    uint64_t kernel_address;
    bool has_host_frames; // for the resolver to name
    uint64_t vcpu_samples, guest_samples;
};

Profile *profile_new(const ProfileSources *sources)
{
    Profile *profile = g_new(Profile, 1);
    *profile = (Profile){
        .writer = sources->writer,
        .threads = sources->threads,
        .guests = sources->guests,
        .resolver = resolver_new_offline(sources->writer, sources->debug_dirs),
        .events = sources->events,
        .provenance = sources->provenance,
        .named_frames = named_frames_new(sources->writer),
        .processes = g_hash_table_new_full(NULL, NULL, NULL, g_free),
    };
    return profile;
}

void profile_free(Profile *profile)
{
    resolver_free(profile->resolver);
    g_hash_table_unref(profile->processes);
    named_frames_free(profile->named_frames);
    g_free(profile->kernel_build_id);
    g_free(profile->kernel_symbol);
    g_free(profile);
}

// Text has no record of an exec, which shows only in a new name.
static RowId find_process(Profile *profile, const KnownThread *thread, const Owner *owner)
{
    int32_t pid = thread->id.pid;
    void *key = GINT_TO_POINTER(pid < 0 ? thread->id.tid : pid);
    const Process *known = g_hash_table_lookup(profile->processes, key);
    bool leads = key == GINT_TO_POINTER(thread->id.tid);
    if (known && known->tenant == owner->tenant &&
        (!leads || g_str_equal(known->name, thread->id.comm)))
        return known->row;
    const KnownThread *leader = trace_threads_find(profile->threads, pid) ?: thread;
    const char *name = pid == 0 ? "swapper" : leader->id.comm;
    bool shares_pids = owner->kind == TENANT_HOST || owner->kind == TENANT_SERVICE;
    Process process = { writer_new_id(profile->writer), owner->tenant };
    memcpy(process.name, leader->id.comm, sizeof process.name);
    writer_put(profile->writer, "process", field_id("id", process.row),
               field_id("tenant", owner->tenant), field_text("name", *name ? name : NULL),
               field_figure("host_pid", pid), field_figure("pid", shares_pids ? pid : UNKNOWN));
    g_hash_table_insert(profile->processes, key, g_memdup2(&process, sizeof process));
    return process.row;
}

// The part of the call chain that follows the marker CONTEXT. If the sample itself was taken
// there, the part is at least its address.
static Chain take_chain(const TraceSample *sample, uint64_t context,
                        uint64_t addresses[TRACE_MAX_DEPTH])
{
    uint64_t own_context = sample->is_kernel ? PERF_CONTEXT_KERNEL : PERF_CONTEXT_USER;
    uint64_t present = own_context;
    size_t depth = 0;
    Bytes chain = { sample->chain, sample->chain_length * sizeof(uint64_t) };
    while (chain.left && depth < TRACE_MAX_DEPTH) {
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

static const char *space_name(bool is_guest, bool is_kernel)
{
    static const char *const names[2][2] = { { "host-user", "host-kernel" },
                                             { "guest-user", "guest-kernel" } };
    return names[is_guest][is_kernel];
}

static RowId add_named_stack(Profile *profile, const TraceSample *sample)
{
    RowId stack = 0;
    for (const TraceFrame *frame = sample->frames + sample->frame_count; frame > sample->frames;) {
        const char *space = space_name(sample->is_guest, (--frame)->is_kernel);
        stack = resolver_push(profile->resolver, stack,
                              named_frames_get(profile->named_frames, frame, space));
    }
    return stack;
}

static RowId add_host_stack(Profile *profile, const TraceSample *sample, const KnownThread *thread,
                            RowId tenant)
{
    uint64_t kernel[TRACE_MAX_DEPTH], user[TRACE_MAX_DEPTH];
    HostStack stack = { tenant, thread->id.pid, thread->id.tid,
                        take_chain(sample, PERF_CONTEXT_KERNEL, kernel),
                        take_chain(sample, PERF_CONTEXT_USER, user) };
    profile->has_host_frames = true;
    if (!sample->user_registers)
        return resolver_host_stack(profile->resolver, &stack);
    UserState state = { .stack = sample->user_stack, .stack_size = sample->user_stack_size };
    user_state_set_perf_registers(&state, sample->user_abi, sample->user_mask,
                                  sample->user_registers);
    // The kernel's own workers in a process have registers, but all zero.
    return state.registers[USER_IP] ? resolver_unwind_traced(profile->resolver, &stack, &state)
                                    : resolver_host_stack(profile->resolver, &stack);
}

static void place_in_host(Profile *profile, const TraceSample *sample, const KnownThread *thread,
                          const Owner *owner, SampleRow *row)
{
    row->space = writer_name(profile->writer, space_name(false, sample->is_kernel));
    row->reason = writer_name(profile->writer, thread->open_exit);
    row->process = find_process(profile, thread, owner);
    row->stack = sample->frame_count ? add_named_stack(profile, sample)
                                     : add_host_stack(profile, sample, thread, owner->tenant);
    profile->vcpu_samples += owner->vcpu != 0;
}

// perf's flag for the guest's mode errs both ways, so it counts only where the address may be that
// of a 32-bit kernel.
static void place_in_guest(Profile *profile, const TraceSample *sample, SampleRow *row)
{
    bool is_kernel = sample->address >> 63 || (sample->is_kernel && sample->address >> 30 == 3);
    GuestAddress address = { .address = sample->address, .is_kernel = is_kernel };
    row->space = writer_name(profile->writer, space_name(true, is_kernel));
    if (sample->frame_count && sample->frames[0].function)
        row->stack = add_named_stack(profile, sample);
    else
        row->stack = resolver_push(profile->resolver, 0,
                                   guest_names_frame(profile->guests, row->tenant, &address));
    profile->guest_samples++;
}

static SampleRow add_sample(Profile *profile, const TraceSample *sample, KnownThread *thread)
{
    const Owner *owner = trace_threads_owner(profile->threads, thread);
    if (!sampled_events_add(profile->events, sample, owner->tenant))
        return (SampleRow){ 0 };
    SampleRow row = { .tenant = owner->tenant, .vcpu = owner->vcpu, .count = 1 };
    if (sample->is_guest)
        place_in_guest(profile, sample, &row);
    else
        place_in_host(profile, sample, thread, owner, &row);
    writer_add(profile->writer, &row);
    return row;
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
static void add_kernel_map(Profile *profile, const TraceMap *map)
{
    g_autofree char *module = trace_kernel_module_name(map->path);
    if (module) {
        resolver_kernel_module(profile->resolver, map->start,
                               MIN(map->size, UINT64_MAX - map->start), module);
    } else if (g_str_has_prefix(map->path, KERNEL_PATH)) {
        add_build_id(profile, map);
        g_free(profile->kernel_symbol);
        profile->kernel_symbol = g_strdup(map->path + strlen(KERNEL_PATH));
        profile->kernel_address = map->file_offset;
    }
}

// Another host's inodes say nothing of the files here.
static void add_user_map(Profile *profile, const TraceEvent *event)
{
    const TraceMap *map = &event->map;
    bool is_ours = profile->provenance->has_our_hostname;
    resolver_map(
        profile->resolver,
        &(MapRecord){ .pid = event->current.pid,
                      .time_ns = provenance_local_time(profile->provenance, event->time_ns),
                      .start = map->start,
                      .size = map->size,
                      .file_offset = map->file_offset,
                      .path = map->path,
                      .device = is_ours ? map->device : 0,
                      .inode = is_ours ? map->inode : 0,
                      .build_id = *map->build_id ? map->build_id : NULL });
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

SampleRow profile_add(Profile *profile, const TraceEvent *event, KnownThread *current)
{
    if (event->kind == TRACE_SAMPLE)
        return add_sample(profile, &event->sample, current);
    if (event->kind == TRACE_MAP && event->map.is_kernel)
        add_kernel_map(profile, &event->map);
    else if (event->kind == TRACE_MAP)
        add_user_map(profile, event);
    else if (event->kind == TRACE_KERNEL_SYMBOL)
        resolver_kernel_symbol(profile->resolver, event->map.start, event->map.size,
                               *event->map.path ? event->map.path : NULL);
    else if (event->kind == TRACE_BUILD_ID)
        add_build_id(profile, &event->map);
    else if (event->kind == TRACE_FORK || event->kind == TRACE_COMM || event->kind == TRACE_EXIT)
        add_process_event(profile, event);
    return (SampleRow){ 0 };
}

static void identify_kernel(Profile *profile)
{
    if (!profile->kernel_symbol || !profile->has_host_frames)
        return;
    if (!profile->kernel_build_id &&
        provenance_is_this_boot(profile->provenance, profile->kernel_symbol,
                                profile->kernel_address))
        profile->kernel_build_id = running_kernel_build_id();
    if (profile->kernel_build_id)
        resolver_set_kernel(profile->resolver, profile->kernel_build_id, profile->kernel_symbol,
                            profile->kernel_address);
}

// Lists the missing files whose build ids the trace has, or those whose ids it has not, as in
// "app, libc.so.6 and 3 more". NULL if there are none.
static char *list_missing_files(GHashTable *missing, bool have_build_ids)
{
    enum {
        MAX_LISTED = 2
    };
    g_autoptr(GList) paths = g_list_sort(g_hash_table_get_keys(missing), (GCompareFunc)strcmp);
    GString *list = g_string_new("");
    unsigned count = 0;
    for (const GList *link = paths; link; link = link->next) {
        if ((g_hash_table_lookup(missing, link->data) != NULL) != have_build_ids ||
            count++ >= MAX_LISTED)
            continue;
        g_autofree char *name = g_path_get_basename(link->data);
        g_string_append_printf(list, "%s%.64s", list->len ? ", " : "", name);
    }
    if (count > MAX_LISTED)
        g_string_append_printf(list, " and %u more", count - MAX_LISTED);
    return g_string_free(list, !count);
}

static void explain_missing_files(GHashTable *missing, ImportNote *note)
{
    g_autofree char *absent = list_missing_files(missing, true);
    g_autofree char *unproven = list_missing_files(missing, false);
    if (absent) {
        import_note_say(note, "needs another build of %s", absent);
        import_note_advise(note, "import --debug-dir");
    }
    if (unproven) {
        import_note_say(note, "has no build id by which to find %s", unproven);
        import_note_add_options(note, "--buildid-mmap");
    }
}

void profile_finish(Profile *profile, ImportNote *note)
{
    if (profile->vcpu_samples && !profile->guest_samples) {
        import_note_lack(note, "samples of guests' code");
        import_note_advise(note, "perf kvm --host --guest record");
    }
    identify_kernel(profile);
    resolver_finish(profile->resolver);
    explain_missing_files(resolver_missing_files(profile->resolver), note);
}
