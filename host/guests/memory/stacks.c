#include "host/guests/memory/stacks.h"

#include "host/guests/memory/containers.h"
#include "host/guests/memory/kernel_stack.h"

// Between two renewals, each kind of reading has its own, so that none starves the others.
enum {
    MAX_STEPS = 8192
};

enum {
    RENEWALS_PER_RETRY = 60, // of one refused file, which may cost the unwinder ten seconds again
    SAMPLES_AT_ONCE = 256,
    // A few bytes of a forged stack can make hundreds of frames, so these have bounds of their own.
    MAX_FOUND_FRAMES = 400000, // by one call
    MAX_HELD_FRAMES = 1000000,
};

static int held_frames; // in the stacks of all guests; atomic

struct GuestStacks {
    KernelReader of_processes;
    KernelReader of_kernel;
    KernelReader of_pages;
    GuestCode code;
    unsigned retry_renewals; // that have passed
    GHashTable *containers;  // by css_set: an id, or NULL
    KernelUnwinder *kernel_unwinder;
    bool has_unknown_orc;
};

static void frame_clear(void *frame)
{
    guest_place_clear(&((GuestFrame *)frame)->place);
    g_atomic_int_add(&held_frames, -1);
}

static GuestStack stack_new(const GuestWalk *walk)
{
    GuestStack stack = { g_array_new(false, false, sizeof(GuestFrame)), (pid_t)walk->pid };
    g_array_set_clear_func(stack.frames, frame_clear);
    return stack;
}

static void add_frame(GuestStack *stack, uint64_t address, bool is_kernel)
{
    g_array_append_vals(stack->frames, &(GuestFrame){ address, is_kernel }, 1);
    g_atomic_int_inc(&held_frames);
}

static void add_sampled_kernel_frame(GuestStack *stack, const GuestWalk *walk)
{
    add_frame(stack, walk->kernel.ip, true);
    add_frame(stack, 0, true);
}

static void add_chain(GuestStack *stack, const GuestWalk *walk)
{
    for (unsigned i = 0; i < walk->depth; i++)
        add_frame(stack, walk->frames[i] - (i > 0), false);
    // As on the host: even a good chain of frame pointers ends above main, short of the entry.
    if (walk->is_cut || walk->depth == 1)
        add_frame(stack, 0, false);
}

static void add_unwound(GuestStack *stack, const Unwound *unwound)
{
    for (size_t i = 0; i < unwound->depth; i++)
        add_frame(stack, unwound->frames[i].address - (i > 0), false);
    if (!unwound->is_whole)
        add_frame(stack, 0, false);
}

GuestStack guest_stack_of_walk(const GuestWalk *walk)
{
    GuestStack stack = stack_new(walk);
    if (walk->kernel.ip)
        add_sampled_kernel_frame(&stack, walk);
    add_chain(&stack, walk);
    return stack;
}

void guest_stack_clear(GuestStack *stack)
{
    g_clear_pointer(&stack->frames, g_array_unref);
    g_clear_pointer(&stack->container_id, g_ref_string_release);
}

static void release_id(void *id)
{
    if (id)
        g_ref_string_release(id);
}

GuestStacks *guest_stacks_new(const GuestKernel *kernel)
{
    static int last_serial;
    GuestStacks *stacks = g_new0(GuestStacks, 1);
    stacks->of_processes.kernel = stacks->of_kernel.kernel = stacks->of_pages.kernel = kernel;
    stacks->code = (GuestCode){ guest_mappings_new(), &stacks->of_processes, &stacks->of_pages,
                                g_atomic_int_add(&last_serial, 1) };
    stacks->containers = g_hash_table_new_full(NULL, NULL, NULL, release_id);
    return stacks;
}

void guest_stacks_free(GuestStacks *stacks)
{
    guest_stacks_forget_kernel_code(stacks);
    guest_mappings_free(stacks->code.mappings);
    g_queue_clear(&stacks->code.refused);
    g_clear_error(&stacks->code.fault);
    g_hash_table_unref(stacks->containers);
    g_free(stacks);
}

void guest_stacks_renew(GuestStacks *stacks)
{
    guest_mappings_renew(stacks->code.mappings);
    g_hash_table_remove_all(stacks->containers);
    stacks->of_processes.steps_left = stacks->of_kernel.steps_left = stacks->of_pages.steps_left =
        MAX_STEPS;
    stacks->has_unknown_orc = false;
    if (stacks->code.refused.length && ++stacks->retry_renewals % RENEWALS_PER_RETRY == 0)
        g_queue_pop_head(&stacks->code.refused);
}

GError *guest_stacks_take_fault(GuestStacks *stacks)
{
    return g_steal_pointer(&stacks->code.fault);
}

void guest_stacks_forget_kernel_code(GuestStacks *stacks)
{
    g_clear_pointer(&stacks->kernel_unwinder, kernel_unwinder_free);
}

static void add_kernel_frames(GuestStacks *stacks, const GuestWalk *walk, GuestStack *stack)
{
    if (!stacks->kernel_unwinder && !stacks->has_unknown_orc)
        stacks->kernel_unwinder = kernel_unwinder_new(&stacks->of_kernel);
    stacks->has_unknown_orc = !stacks->kernel_unwinder;
    if (stacks->has_unknown_orc) {
        add_sampled_kernel_frame(stack, walk);
        return;
    }
    KernelStack kernel;
    kernel_unwinder_run(stacks->kernel_unwinder, &stacks->of_kernel, walk, &kernel);
    for (unsigned i = 0; i < kernel.depth; i++)
        add_frame(stack, kernel.frames[i], true);
}

static char *find_container(GuestStacks *stacks, uint64_t cgroups)
{
    void *id = NULL;
    if (cgroups &&
        !g_hash_table_lookup_extended(stacks->containers, GSIZE_TO_POINTER(cgroups), NULL, &id) &&
        kernel_reader_step(&stacks->of_processes)) {
        id = guest_container_read(&stacks->of_processes, cgroups);
        g_hash_table_insert(stacks->containers, GSIZE_TO_POINTER(cgroups), id);
    }
    return id ? g_ref_string_acquire(id) : NULL;
}

static bool find_region(GuestStacks *stacks, const GuestWalk *walk, uint64_t address,
                        GuestRegion *region)
{
    return guest_mappings_find(stacks->code.mappings, &stacks->of_processes, walk, address, region);
}

static void find_places(GuestStacks *stacks, const GuestSample *sample)
{
    for (unsigned i = 0; i < sample->stack.frames->len; i++) {
        GuestFrame *frame = &g_array_index(sample->stack.frames, GuestFrame, i);
        GuestRegion region;
        if (frame->is_kernel || !frame->address ||
            !find_region(stacks, sample->walk, frame->address, &region) || !region.place.path)
            continue;
        frame->place = region.place;
        frame->place.path = g_ref_string_acquire(region.place.path);
        frame->place.file_offset += frame->address - region.start;
    }
}

// Returns whether its user stack is still to be unwound. That of a process which has gone is not.
static bool begin_stack(GuestStacks *stacks, GuestSample *sample, bool unwinds)
{
    const GuestWalk *walk = sample->walk;
    sample->stack = stack_new(walk);
    sample->stack.container_id = find_container(stacks, walk->cgroups);
    if (walk->kernel.ip)
        add_kernel_frames(stacks, walk, &sample->stack);
    GuestRegion region;
    if (unwinds && walk->depth && find_region(stacks, walk, walk->user.ip, &region))
        return true;
    add_chain(&sample->stack, walk);
    find_places(stacks, sample);
    return false;
}

static void find_some(GuestStacks *stacks, UserUnwinder *unwinder, GuestSample *const *samples,
                      size_t count)
{
    GuestSample *waiting[SAMPLES_AT_ONCE];
    const GuestWalk *walks[SAMPLES_AT_ONCE];
    size_t waits = 0;
    for (size_t i = 0; i < count; i++) {
        if (samples[i]->walk->boot == stacks->of_kernel.kernel->layout.boot &&
            begin_stack(stacks, samples[i], unwinder)) {
            waiting[waits] = samples[i];
            walks[waits++] = samples[i]->walk;
        }
    }
    g_autofree Unwound *results =
        waits ? user_unwinder_run(unwinder, &stacks->code, walks, waits) : NULL;
    for (size_t i = 0; i < waits; i++) {
        add_unwound(&waiting[i]->stack, &results[i]);
        g_free(results[i].frames);
        find_places(stacks, waiting[i]);
    }
}

bool guest_stacks_find(GuestStacks *stacks, const GuestMemory *memory, UserUnwinder *unwinder,
                       GuestSample *const *samples, size_t count)
{
    guest_memory_forget_tables(memory);
    stacks->of_processes.memory = stacks->of_kernel.memory = stacks->of_pages.memory = memory;
    for (size_t i = 0, frames = 0; i < count; i++) {
        if (i % SAMPLES_AT_ONCE == 0) {
            if (frames > MAX_FOUND_FRAMES || g_atomic_int_get(&held_frames) > MAX_HELD_FRAMES)
                break;
            find_some(stacks, unwinder, samples + i, MIN(count - i, SAMPLES_AT_ONCE));
        }
        frames += samples[i]->stack.frames ? samples[i]->stack.frames->len : 0;
    }
    return !stacks->has_unknown_orc;
}
