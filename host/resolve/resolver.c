#include "host/resolve/resolver.h"

#include "host/resolve/address_spaces.h"
#include "host/resolve/frame_rows.h"
#include "host/resolve/interpreted_frames.h"
#include "host/resolve/repeated_stacks.h"
#include "host/resolve/stack_cache.h"
#include "host/resolve/tenant_queues.h"
#include "host/resolve/unwinding.h"

enum {
    // A full cache starts afresh, which costs only some rows that repeat others.
    MAX_CACHED_FRAMES = 65536, // of one process, or of the kernel
    // Of the copies that wait. Past the first limit, a tenant that is behind adds no more.
    FAIR_UNWIND_BYTES = 16 << 20,
    MAX_UNWIND_BYTES = 48 << 20,
    MAX_TRACED_FAILURES = 8,
    MAX_UNWIND_SECONDS = 15,
    LOWEST_CODE_ADDRESS = 4096,
};

// A sample whose user stack is being unwound.
typedef struct {
    UnwindJob *job;
    HostStack stack; // it owns its kernel chain, and has no other
    StackReceiver receiver;
    int64_t given_us;
    uint64_t layout; // 0 unless the stack may be known again
} Unwinding;

struct Resolver {
    Writer *writer;
    Naming *naming;
    TenantQueues *queues;
    AddressSpaces *spaces;
    Regions *kernel_code; // BPF programs, by the records; the path is the name
    KernelModules *modules;
    GHashTable *kernel_frames;
    GHashTable *cut_frames;  // by space
    StackCache *file_frames; // by a file's key, and by tenant and offset
    InterpretedFrames *interpreted_frames;
    StackCache *stacks;
    RepeatedStacks *repeated;
    uint64_t last_layout;
    int64_t epoch;
    int64_t records_until_ns;
    GArray *unwindings;
    size_t unwind_bytes;
    Figure user_stacks; // since they were last counted
    Figure cut_stacks;

    // Offline, stacks are unwound on this thread.
    Symbolizer *symbolizer;
    CodeFiles *traced_files;
    unsigned traced_failures;
};

static Resolver *create(Writer *writer, char *const *debug_dirs, bool is_offline)
{
    for (char *const *folder = debug_dirs; folder && *folder; folder++) {
        if (!g_file_test(*folder, G_FILE_TEST_IS_DIR))
            writer_warn(writer, "--debug-dir %s: there is no such folder", *folder);
    }
    Resolver *resolver = g_new0(Resolver, 1);
    resolver->writer = writer;
    resolver->naming = naming_new(writer, debug_dirs, is_offline);
    resolver->queues = tenant_queues_new(resolver->naming);
    resolver->spaces = address_spaces_new();
    resolver->cut_frames = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    resolver->file_frames = stack_cache_new();
    resolver->interpreted_frames = interpreted_frames_new(writer);
    resolver->stacks = stack_cache_new();
    resolver->repeated = repeated_stacks_new();
    resolver->epoch = writer_epoch(writer);
    resolver->unwindings = g_array_new(false, false, sizeof(Unwinding));
    return resolver;
}

Resolver *resolver_new(Writer *writer, char *const *debug_dirs)
{
    return create(writer, debug_dirs, false);
}

Resolver *resolver_new_offline(Writer *writer, char *const *debug_dirs)
{
    return create(writer, debug_dirs, true);
}

static void unwinding_clear(Unwinding *unwinding)
{
    unwind_job_unref(unwinding->job);
    g_free((void *)unwinding->stack.kernel.addresses);
    g_bytes_unref(unwinding->stack.interpreted);
}

void resolver_free(Resolver *resolver)
{
    if (!resolver)
        return;
    naming_take_writer(resolver->naming);
    tenant_queues_free(resolver->queues);
    g_clear_pointer(&resolver->traced_files, code_files_free);
    g_clear_pointer(&resolver->symbolizer, symbolizer_free);
    naming_unref(resolver->naming);
    address_spaces_free(resolver->spaces);
    regions_unref(resolver->kernel_code);
    g_clear_pointer(&resolver->modules, kernel_modules_unref);
    g_clear_pointer(&resolver->kernel_frames, g_hash_table_unref);
    g_hash_table_unref(resolver->cut_frames);
    stack_cache_free(resolver->file_frames);
    interpreted_frames_free(resolver->interpreted_frames);
    stack_cache_free(resolver->stacks);
    repeated_stacks_free(resolver->repeated);
    for (unsigned i = 0; i < resolver->unwindings->len; i++)
        unwinding_clear(&g_array_index(resolver->unwindings, Unwinding, i));
    g_array_unref(resolver->unwindings);
    g_free(resolver);
}

static gboolean lies_in(void *address, void *frame G_GNUC_UNUSED, void *data)
{
    const Region *region = data;
    return (uintptr_t)address >= region->start && (uintptr_t)address < region->end;
}

// Frames that were made for what the region replaces must not be used again.
static void put_region(Regions **regions, GHashTable *frames, Region region)
{
    if (frames)
        g_hash_table_foreach_remove(frames, lies_in, &region);
    regions_put(regions, region);
}

void resolver_map(Resolver *resolver, const MapRecord *record)
{
    AddressSpace *space = address_spaces_get(resolver->spaces, record->pid);
    space->layout = 0;
    Backing fields = { record->device, record->inode, record->time_ns, record->build_id };
    put_region(&space->recorded, space->frames,
               (Region){ record->start, record->start + record->size, record->file_offset,
                         backing_new(&fields, record->path) });
}

void resolver_fork(Resolver *resolver, pid_t parent, pid_t child, int64_t time_ns)
{
    address_spaces_fork(resolver->spaces, parent, child, time_ns);
}

void resolver_exec(Resolver *resolver, pid_t pid, int64_t time_ns)
{
    address_spaces_exec(resolver->spaces, pid, time_ns);
}

void resolver_exit(Resolver *resolver, pid_t pid)
{
    address_spaces_exit(resolver->spaces, pid);
}

void resolver_kernel_symbol(Resolver *resolver, uint64_t address, uint32_t size, const char *name)
{
    Backing *backing = name ? backing_new(&(Backing){ 0 }, name) : NULL;
    put_region(&resolver->kernel_code, resolver->kernel_frames,
               (Region){ address, address + size, .backing = backing });
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&resolver->naming->programs_lock);
    g_hash_table_add(resolver->naming->recorded_programs, GSIZE_TO_POINTER(address));
}

void resolver_set_modules(Resolver *resolver, KernelModules *modules)
{
    g_clear_pointer(&resolver->modules, kernel_modules_unref);
    resolver->modules = kernel_modules_ref(modules);
    g_clear_pointer(&resolver->kernel_frames, g_hash_table_unref);
}

void resolver_lose_records(Resolver *resolver)
{
    // Offline there is no other way to learn them again.
    Naming *naming = resolver->naming;
    if (naming->is_offline)
        return;
    address_spaces_clear(resolver->spaces);
    g_clear_pointer(&resolver->kernel_code, regions_unref);
    g_clear_pointer(&resolver->kernel_frames, g_hash_table_unref);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&naming->programs_lock);
    g_hash_table_remove_all(naming->recorded_programs);
    naming->record_losses++;
}

void resolver_set_build_id(Resolver *resolver, const char *path, const char *build_id)
{
    g_hash_table_insert(resolver->naming->build_ids, g_strdup(path), g_strdup(build_id));
}

void resolver_set_kernel(Resolver *resolver, const char *build_id, const char *symbol,
                         uint64_t address)
{
    Naming *naming = resolver->naming;
    g_free(naming->kernel_build_id);
    g_free(naming->kernel_symbol);
    naming->kernel_build_id = g_strdup(build_id);
    naming->kernel_symbol = g_strdup(symbol);
    naming->kernel_address = address;
}

void resolver_kernel_module(Resolver *resolver, uint64_t address, uint64_t size, const char *name)
{
    regions_put(&resolver->naming->traced_modules,
                (Region){ address, address + size, .backing = backing_new(&(Backing){ 0 }, name) });
}

GHashTable *resolver_missing_files(const Resolver *resolver)
{
    return resolver->naming->missing_files;
}

void resolver_watch_interpreters(Resolver *resolver, InterpreterFunc *func, void *data)
{
    resolver->naming->interpreter_data = data;
    resolver->naming->on_interpreter = func;
}

static void follow_epoch(Resolver *resolver)
{
    int64_t epoch = writer_epoch(resolver->writer);
    if (epoch == resolver->epoch)
        return;
    resolver->epoch = epoch;
    resolver->naming->warnings = 0;
    g_hash_table_remove_all(resolver->cut_frames);
    stack_cache_clear(resolver->file_frames);
    stack_cache_clear(resolver->stacks);
    repeated_stacks_clear(resolver->repeated);
    g_clear_pointer(&resolver->kernel_frames, g_hash_table_unref);
    address_spaces_drop_frames(resolver->spaces, false);
    for (unsigned i = 0; i < resolver->unwindings->len; i++) {
        UnwindJob *job = g_array_index(resolver->unwindings, Unwinding, i).job;
        g_clear_pointer(&job->space->frames, g_hash_table_unref);
        g_clear_pointer(&job->jit_frames, g_hash_table_unref);
    }
}

static RowId push(Resolver *resolver, RowId caller, RowId frame)
{
    RowId *id = stack_cache_find(resolver->stacks, caller, frame);
    return *id = *id ?: writer_put_stack(resolver->writer, caller, frame);
}

RowId resolver_push(Resolver *resolver, RowId caller, RowId frame)
{
    follow_epoch(resolver);
    return push(resolver, caller, frame);
}

RowId resolver_cut_frame(Resolver *resolver, const char *space)
{
    follow_epoch(resolver);
    RowId id = (RowId)(intptr_t)g_hash_table_lookup(resolver->cut_frames, space);
    if (id)
        return id;
    id = writer_new_id(resolver->writer);
    writer_put(resolver->writer, "frame", field_id("id", id), field_text("space", space),
               field_text("function", "[truncated]"));
    g_hash_table_insert(resolver->cut_frames, g_strdup(space), (void *)(intptr_t)id);
    return id;
}

// SPACE is NULL for the kernel.
static RowId add_frame(Resolver *resolver, RowId tenant, AddressSpace *space,
                       const Regions *recorded, uint64_t address)
{
    RowId id = writer_new_id(resolver->writer);
    writer_put(resolver->writer, "frame", field_id("id", id),
               field_text("space", space ? "host-user" : "host-kernel"),
               field_bits("address", address));

    FrameJob *job = g_new(FrameJob, 1);
    *job = (FrameJob){ id, address, space ? address_space_ref(space) : NULL };
    const Region *region = regions_find(recorded, address);
    if (region)
        job->region = region_copy(region);
    if (!space && resolver->modules)
        job->modules = kernel_modules_ref(resolver->modules);
    if (!tenant_queues_add_frame(resolver->queues, space ? tenant : KERNEL_QUEUE, job)) {
        frame_job_free(job);
        writer_count(resolver->writer, UNNAMED_ADDRESSES, 1);
    }
    return id;
}

static RowId find_frame(Resolver *resolver, RowId tenant, AddressSpace *space, uint64_t address)
{
    GHashTable **frames = space ? &space->frames : &resolver->kernel_frames;
    *frames = *frames ?: g_hash_table_new(NULL, NULL);
    RowId id = (RowId)(intptr_t)g_hash_table_lookup(*frames, (void *)(uintptr_t)address);
    if (id)
        return id;
    if (g_hash_table_size(*frames) == MAX_CACHED_FRAMES)
        g_hash_table_remove_all(*frames);
    if (space && !resolver->naming->is_offline)
        address_space_note_frame(space, address);
    id = add_frame(resolver, tenant, space, space ? space->recorded : resolver->kernel_code,
                   address);
    g_hash_table_insert(*frames, (void *)(uintptr_t)address, (void *)(intptr_t)id);
    return id;
}

static RowId push_chain(Resolver *resolver, RowId stack, RowId tenant, AddressSpace *space,
                        Chain chain)
{
    for (size_t i = chain.depth; i-- > 0;)
        stack = push(resolver, stack,
                     find_frame(resolver, tenant, space, chain.addresses[i] - (i > 0)));
    return stack;
}

// Where code keeps other things in the frame pointer's register, the chain goes on into its data.
static size_t count_true_frames(AddressSpace *space, Chain chain)
{
    size_t depth = MIN(chain.depth, 1);
    while (depth < chain.depth && (int64_t)chain.addresses[depth] >= LOWEST_CODE_ADDRESS &&
           !address_space_rules_out(space, chain.addresses[depth] - 1))
        depth++;
    return depth;
}

// What a user stack's outermost frame is called from.
static RowId begin_user_stack(Resolver *resolver, bool is_cut)
{
    resolver->user_stacks++;
    resolver->cut_stacks += is_cut;
    return is_cut ? push(resolver, 0, resolver_cut_frame(resolver, "host-user")) : 0;
}

static AddressSpace *space_of(Resolver *resolver, const HostStack *stack)
{
    AddressSpace *space = address_spaces_get(resolver->spaces, stack->pid);
    if (stack->tid > 0)
        space->tid = stack->tid;
    return space;
}

RowId resolver_host_stack(Resolver *resolver, const HostStack *stack)
{
    follow_epoch(resolver);
    Chain user = stack->user;
    AddressSpace *space = user.depth ? space_of(resolver, stack) : NULL;
    RowId caller = 0;
    if (space && !resolver->naming->is_offline) {
        user.depth = count_true_frames(space, user);
        // Even a good chain of frame pointers ends in the C library's data, above main.
        caller = begin_user_stack(resolver, user.depth == 1);
    }
    caller = push_chain(resolver, caller, stack->tenant, space, user);
    return push_chain(resolver, caller, 0, NULL, stack->kernel);
}

static const Backing *backing_at(const Regions *regions, uint64_t address)
{
    const Region *region = regions_find(regions, address);
    return region ? region->backing : NULL;
}

// Other code may have come to the address since the job's sample.
static RowId find_earlier_frame(Resolver *resolver, RowId tenant, const UnwindJob *job,
                                uint64_t address)
{
    void *jit_frame =
        job->jit_frames ? g_hash_table_lookup(job->jit_frames, GSIZE_TO_POINTER(address)) : NULL;
    if (jit_frame)
        return (RowId)(intptr_t)jit_frame;
    if (backing_at(job->recorded, address) != backing_at(job->space->recorded, address))
        return add_frame(resolver, tenant, job->space, job->recorded, address);
    return find_frame(resolver, tenant, job->space, address);
}

// JIT code is named as the interval ends, so its frames cannot wait for a job that is late.
static void make_jit_frames(Resolver *resolver, RowId tenant, UnwindJob *job)
{
    if (job->jit_frames || !job->space->has_jit_map)
        return;
    job->jit_frames = g_hash_table_new(NULL, NULL);
    for (size_t i = count_true_frames(job->space, job->state.chain); i-- > 0;) {
        uint64_t address = job->state.chain.addresses[i] - (i > 0);
        if (address_space_may_be_jit(job->space, address))
            g_hash_table_insert(
                job->jit_frames, GSIZE_TO_POINTER(address),
                (void *)(intptr_t)find_frame(resolver, tenant, job->space, address));
    }
}

// A tenant's processes share the frames of a file, and so their stacks, wherever they map it.
// Otherwise each run of a short program would add all its rows again.
static RowId find_unwound_frame(Resolver *resolver, RowId tenant, const UnwindJob *job,
                                size_t index)
{
    enum {
        OFFSET_BITS = 33
    };
    const UnwoundFrame *frame = &job->result.frames[index];
    uint64_t address = frame->address - (index > 0);
    if (!frame->file_key || frame->file_offset >> OFFSET_BITS ||
        (uint64_t)tenant >> (64 - OFFSET_BITS))
        return find_earlier_frame(resolver, tenant, job, address);
    RowId *id = stack_cache_find(resolver->file_frames, (RowId)frame->file_key,
                                 (RowId)((uint64_t)tenant << OFFSET_BITS | frame->file_offset));
    return *id = *id ?: add_frame(resolver, tenant, job->space, job->recorded, address);
}

static RowId add_interpreted_stack(Resolver *resolver, const HostStack *stack, const UnwindJob *job)
{
    bool is_cut;
    g_autoptr(GArray) frames = interpreted_frames_mix(resolver->interpreted_frames, stack->tenant,
                                                      stack->interpreted, &job->result, &is_cut);
    RowId caller = begin_user_stack(resolver, is_cut);
    for (size_t i = frames->len; i-- > 0;) {
        MixedFrame frame = g_array_index(frames, MixedFrame, i);
        RowId row =
            frame.interpreted ?: find_unwound_frame(resolver, stack->tenant, job, frame.native);
        caller = push(resolver, caller, row);
    }
    return caller;
}

// The user's part. A job that is not done gives only the sampled instruction, since its chain may
// be false.
static RowId add_unwound_stack(Resolver *resolver, const HostStack *stack, const UnwindJob *job)
{
    bool is_done = job->is_done;
    if (is_done && stack->interpreted)
        return add_interpreted_stack(resolver, stack, job);
    RowId caller = begin_user_stack(resolver, !is_done || !job->result.is_whole);
    if (!is_done)
        caller =
            push(resolver, caller,
                 find_earlier_frame(resolver, stack->tenant, job, job->state.registers[USER_IP]));
    for (size_t i = is_done ? job->result.depth : 0; i-- > 0;)
        caller = push(resolver, caller, find_unwound_frame(resolver, stack->tenant, job, i));
    return caller;
}

RowId resolver_unwind_traced(Resolver *resolver, const HostStack *stack, const UserState *state)
{
    if (!resolver->symbolizer) {
        resolver->symbolizer = symbolizer_new(resolver->naming->debug_dirs);
        resolver->traced_files = code_files_new(resolver->naming);
    }
    AddressSpace *space = space_of(resolver, stack);
    UnwindJob job = { space, space->recorded, .state = *state };
    job.state.chain = stack->user;
    g_autoptr(GPtrArray) jobs = g_ptr_array_new();
    g_ptr_array_add(jobs, &job);
    resolver->traced_failures += unwinding_run(
        resolver->traced_files, &(Batch){ resolver->naming, resolver->symbolizer, .unwinds = jobs },
        MAX_TRACED_FAILURES - resolver->traced_failures);
    RowId id = add_unwound_stack(resolver, stack, &job);
    g_free(job.result.frames);
    return push_chain(resolver, id, 0, NULL, stack->kernel);
}

static size_t count_held_bytes(const Unwinding *unwinding)
{
    GBytes *interpreted = unwinding->stack.interpreted;
    return unwinding->job->state.stack_size + (interpreted ? g_bytes_get_size(interpreted) : 0);
}

static RowId add_late_stack(Resolver *resolver, const Unwinding *unwinding)
{
    const UnwindJob *job = unwinding->job;
    RowId user = add_unwound_stack(resolver, &unwinding->stack, job);
    if (unwinding->layout && job->is_done)
        repeated_stacks_add(resolver->repeated, unwinding->layout, &job->state, &job->result, user);
    return push_chain(resolver, user, 0, NULL, unwinding->stack.kernel);
}

static void end_unwinding(Resolver *resolver, Unwinding *unwinding)
{
    StackReceiver receiver = unwinding->receiver;
    receiver.take(receiver.wants(receiver.data) ? add_late_stack(resolver, unwinding) : 0,
                  receiver.data);
    resolver->unwind_bytes -= count_held_bytes(unwinding);
    unwinding_clear(unwinding);
}

static bool has_room_for_copy(const Resolver *resolver, RowId tenant)
{
    return resolver->unwind_bytes < FAIR_UNWIND_BYTES ||
           (resolver->unwind_bytes < MAX_UNWIND_BYTES &&
            !tenant_queues_is_behind(resolver->queues, tenant));
}

// 0 if the stack is unlikely to repeat, or if its addresses may come to stand for other functions.
static uint64_t find_layout(Resolver *resolver, AddressSpace *space, const HostStack *stack)
{
    if (!stack->kernel.depth || stack->interpreted || space->has_jit_map || space->next_report_us)
        return 0;
    return space->layout = space->layout ?: ++resolver->last_layout;
}

static bool give_repeated_stack(Resolver *resolver, uint64_t layout, const HostStack *stack,
                                const UserState *state, StackReceiver receiver)
{
    RowId user = layout ? repeated_stacks_find(resolver->repeated, layout, state) : 0;
    if (!user)
        return false;
    bool is_wanted = receiver.wants(receiver.data);
    resolver->user_stacks += is_wanted;
    receiver.take(is_wanted ? push_chain(resolver, user, 0, NULL, stack->kernel) : 0,
                  receiver.data);
    return true;
}

void resolver_unwind(Resolver *resolver, const HostStack *stack, UserState *state,
                     StackReceiver receiver)
{
    follow_epoch(resolver);
    AddressSpace *space = space_of(resolver, stack);
    uint64_t layout = find_layout(resolver, space, stack);
    if (give_repeated_stack(resolver, layout, stack, state, receiver)) {
        user_state_free(state);
        return;
    }
    bool has_room = has_room_for_copy(resolver, stack->tenant);
    if (!has_room) {
        g_free((void *)g_steal_pointer(&state->stack));
        state->stack_size = 0;
    }
    state->chain = stack->user;
    UnwindJob *job = unwind_job_new(space, *state);
    g_free(state);
    job->tenant = stack->tenant;
    job->keys = stack->keys;

    Unwinding unwinding = { job, *stack, receiver, g_get_monotonic_time(), layout };
    unwinding.stack.kernel = chain_copy(stack->kernel);
    unwinding.stack.user = (Chain){ 0 };
    unwinding.stack.interpreted =
        has_room && stack->interpreted ? g_bytes_ref(stack->interpreted) : NULL;
    resolver->unwind_bytes += count_held_bytes(&unwinding);
    if (tenant_queues_add_unwind(resolver->queues, stack->tenant, g_atomic_rc_box_acquire(job))) {
        g_array_append_val(resolver->unwindings, unwinding);
    } else {
        unwind_job_unref(job);
        end_unwinding(resolver, &unwinding);
    }
}

// Ends those that are done, and those given before OLDEST_US.
static void end_unwindings(Resolver *resolver, int64_t oldest_us)
{
    follow_epoch(resolver);
    GArray *list = resolver->unwindings;
    unsigned kept = 0;
    for (unsigned i = 0; i < list->len; i++) {
        Unwinding unwinding = g_array_index(list, Unwinding, i);
        if (unwinding.job->is_done || unwinding.given_us < oldest_us)
            end_unwinding(resolver, &unwinding);
        else
            g_array_index(list, Unwinding, kept++) = unwinding;
    }
    g_array_set_size(list, kept);
}

static Dispatch next_dispatch(const Resolver *resolver, bool is_naming_due)
{
    return (Dispatch){ resolver->records_until_ns, resolver->epoch, is_naming_due };
}

static void count_stacks(Resolver *resolver)
{
    if (!resolver->user_stacks)
        return;
    writer_count(resolver->writer, "user_stacks", resolver->user_stacks);
    writer_count(resolver->writer, "user_stacks_cut", resolver->cut_stacks);
    resolver->user_stacks = resolver->cut_stacks = 0;
}

void resolver_await_unwinding(Resolver *resolver, int64_t timeout_us)
{
    if (!resolver->unwindings->len)
        return;
    tenant_queues_wait(resolver->queues, timeout_us);
    end_unwindings(resolver, 0);
    count_stacks(resolver);
}

void resolver_finish_unwinding(Resolver *resolver)
{
    if (resolver->unwindings->len)
        tenant_queues_run(resolver->queues, next_dispatch(resolver, false));
    end_unwindings(resolver, INT64_MAX);
    count_stacks(resolver);
}

void resolver_flush(Resolver *resolver, int64_t until_ns)
{
    if (resolver->naming->is_offline)
        return;
    resolver->records_until_ns = until_ns;
    end_unwindings(resolver, g_get_monotonic_time() - MAX_UNWIND_SECONDS * G_TIME_SPAN_SECOND);
    count_stacks(resolver);
    tenant_queues_start(resolver->queues, next_dispatch(resolver, false));
}

void resolver_tick(Resolver *resolver)
{
    if (resolver->naming->is_offline)
        return;
    follow_epoch(resolver);
    for (unsigned i = 0; i < resolver->unwindings->len; i++) {
        const Unwinding *late = &g_array_index(resolver->unwindings, Unwinding, i);
        make_jit_frames(resolver, late->stack.tenant, late->job);
    }
    address_spaces_sweep(resolver->spaces);
    address_spaces_drop_frames(resolver->spaces, true);
    tenant_queues_start(resolver->queues, next_dispatch(resolver, true));
}

void resolver_finish(Resolver *resolver)
{
    resolver_finish_unwinding(resolver);
    resolver->records_until_ns = INT64_MAX;
    unsigned hung = tenant_queues_run(resolver->queues, next_dispatch(resolver, true));
    tenant_queues_stop(resolver->queues);
    naming_take_writer(resolver->naming);
    if (hung)
        writer_warn(resolver->writer,
                    "the files of %u tenant%s could not be read in time, so some functions have no "
                    "name" HINT "look for a hung NFS or FUSE mount",
                    hung, hung == 1 ? "" : "s");
}
