#include "host/resolve/resolver.h"

#include "host/resolve/address_spaces.h"
#include "host/resolve/frame_rows.h"
#include "host/resolve/stack_cache.h"
#include "host/resolve/tenant_queues.h"

enum {
    // A full cache starts afresh, which costs only some rows that repeat others.
    MAX_CACHED_FRAMES = 65536, // of one process, or of the kernel
    MAX_UNWIND_BYTES = 48 << 20,
    MAX_UNWIND_SECONDS = 15,
    LOWEST_CODE_ADDRESS = 4096,
};

// A sample whose user stack is being unwound.
typedef struct {
    UnwindJob *job;
    HostStack stack; // it owns its chains
    StackFunc *done;
    void *data;
    int64_t given_us;
} Unwinding;

struct Resolver {
    Writer *writer;
    Naming *naming;
    TenantQueues *queues;
    AddressSpaces *spaces;
    Regions *kernel_code; // BPF programs, by the records; the path is the name
    KernelModules *modules;
    GHashTable *kernel_frames;
    StackCache *stacks;
    int64_t epoch;
    int64_t records_until_ns;
    GArray *unwindings;
    size_t unwind_bytes;
    Figure user_stacks; // since they were last counted
    Figure cut_stacks;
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
    resolver->stacks = stack_cache_new();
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
    g_free((void *)unwinding->stack.user.addresses);
}

void resolver_free(Resolver *resolver)
{
    if (!resolver)
        return;
    naming_take_writer(resolver->naming);
    tenant_queues_free(resolver->queues);
    naming_unref(resolver->naming);
    address_spaces_free(resolver->spaces);
    regions_unref(resolver->kernel_code);
    g_clear_pointer(&resolver->modules, kernel_modules_unref);
    g_clear_pointer(&resolver->kernel_frames, g_hash_table_unref);
    stack_cache_free(resolver->stacks);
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

static void follow_epoch(Resolver *resolver)
{
    int64_t epoch = writer_epoch(resolver->writer);
    if (epoch == resolver->epoch)
        return;
    resolver->epoch = epoch;
    resolver->naming->warnings = 0;
    stack_cache_clear(resolver->stacks);
    g_clear_pointer(&resolver->kernel_frames, g_hash_table_unref);
    address_spaces_drop_frames(resolver->spaces, false);
    for (unsigned i = 0; i < resolver->unwindings->len; i++)
        g_clear_pointer(&g_array_index(resolver->unwindings, Unwinding, i).job->space->frames,
                        g_hash_table_unref);
}

static RowId push(Resolver *resolver, RowId caller, RowId frame)
{
    RowId *id = stack_cache_find(resolver->stacks, caller, frame);
    if (!*id) {
        *id = writer_new_id(resolver->writer);
        writer_put(resolver->writer, "stack", field_id("id", *id), field_id("caller", caller),
                   field_id("frame", frame));
    }
    return *id;
}

RowId resolver_push(Resolver *resolver, RowId caller, RowId frame)
{
    follow_epoch(resolver);
    return push(resolver, caller, frame);
}

// SPACE is NULL for the kernel.
static RowId add_frame(Resolver *resolver, RowId tenant, AddressSpace *space, uint64_t address)
{
    RowId id = writer_new_id(resolver->writer);
    writer_put(resolver->writer, "frame", field_id("id", id),
               field_text("space", space ? "host-user" : "host-kernel"),
               field_bits("address", address));

    FrameJob *job = g_new(FrameJob, 1);
    *job = (FrameJob){ id, address, space ? address_space_ref(space) : NULL };
    const Region *region = regions_find(space ? space->recorded : resolver->kernel_code, address);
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
    id = add_frame(resolver, tenant, space, address);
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

// UNWOUND is NULL where the user chain comes from frame pointers.
static RowId add_stack(Resolver *resolver, const HostStack *stack, AddressSpace *space,
                       const Unwound *unwound)
{
    Chain user = stack->user;
    if (unwound)
        user = (Chain){ (const uint64_t *)unwound->addresses->data, unwound->addresses->len };
    if (user.depth && !resolver->naming->is_offline) {
        size_t depth = count_true_frames(space, user);
        resolver->user_stacks++;
        // Even a good chain of frame pointers ends in the C library's data, above main.
        resolver->cut_stacks += unwound ? !unwound->is_whole || depth < user.depth : depth == 1;
        user.depth = depth;
    }
    RowId caller = push_chain(resolver, 0, stack->tenant, space, user);
    return push_chain(resolver, caller, 0, NULL, stack->kernel);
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
    return add_stack(resolver, stack, stack->user.depth ? space_of(resolver, stack) : NULL, NULL);
}

static Chain copy_chain(Chain chain)
{
    return (Chain){ g_memdup2(chain.addresses, chain.depth * sizeof(uint64_t)), chain.depth };
}

void resolver_unwind(Resolver *resolver, const HostStack *stack, const UserState *state,
                     StackFunc *done, void *data)
{
    HostStack plain = *stack;
    if (!plain.user.depth)
        plain.user = (Chain){ &state->registers[USER_IP], 1 };
    if (resolver->naming->is_offline || resolver->unwind_bytes > MAX_UNWIND_BYTES) {
        done(resolver_host_stack(resolver, &plain), data);
        return;
    }
    UnwindJob *job = unwind_job_new(space_of(resolver, stack), state);
    if (!tenant_queues_add_unwind(resolver->queues, stack->tenant, g_atomic_rc_box_acquire(job))) {
        job->is_done = true;
        unwind_job_unref(job);
    }
    plain.kernel = copy_chain(plain.kernel);
    plain.user = copy_chain(plain.user);
    Unwinding unwinding = { job, plain, done, data, g_get_monotonic_time() };
    g_array_append_val(resolver->unwindings, unwinding);
    resolver->unwind_bytes += state->stack_size;
}

static void end_unwinding(Resolver *resolver, Unwinding *unwinding)
{
    UnwindJob *job = unwinding->job;
    const Unwound *result = job->is_done && job->result.addresses ? &job->result : NULL;
    // Frame pointers reach past the end of the copied stack.
    if (result && !result->is_whole &&
        result->addresses->len < count_true_frames(job->space, unwinding->stack.user))
        result = NULL;
    unwinding->done(add_stack(resolver, &unwinding->stack, job->space, result), unwinding->data);
    resolver->unwind_bytes -= job->state.stack_size;
    unwinding_clear(unwinding);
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
