#include "host/collect/sampler/sample_stacks.h"

#include "host/collect/guest_memory/guest_memory.h"
#include "host/collect/sampler/guest_frames.h"

// A sample whose stack another thread is working out.
typedef struct {
    const Collection *collection;
    Sample *sample;
} Pending;

void sample_release(const Collection *collection, Sample *sample)
{
    if (--sample->holds)
        return;
    if (sample->weight)
        sample_write(sample, collection->writer);
    sample_free(sample);
}

bool sample_weigh(const Collection *collection, Sample *sample)
{
    const CollectSettings *settings = collection->settings;
    if (settings->weigh_sample)
        sample->weight = settings->weigh_sample(settings->weigher, sample->time_ns);
    return sample->weight;
}

static Pending *hold(const Collection *collection, Sample *sample)
{
    sample->holds++;
    return g_memdup2(&(Pending){ collection, sample }, sizeof(Pending));
}

static bool weigh_unwound(void *data)
{
    const Pending *pending = data;
    return sample_weigh(pending->collection, pending->sample);
}

static void on_unwound(RowId stack, void *data)
{
    g_autofree Pending *pending = data;
    pending->sample->stack = stack;
    sample_release(pending->collection, pending->sample);
}

static void find_host_stack(const Collection *collection, Sample *sample)
{
    Resolver *resolver = collection->resolver;
    g_autoptr(GBytes) interpreted = g_steal_pointer(&sample->interpreted);
    HostStack stack = { sample->tenant,
                        sample->thread.host_pid,
                        sample->thread.host_tid,
                        sample->kernel,
                        sample->user,
                        sample->keys,
                        interpreted };
    UserState *state = g_steal_pointer(&sample->user_state);
    if (state)
        resolver_unwind(resolver, &stack, state,
                        (StackReceiver){ weigh_unwound, on_unwound, hold(collection, sample) });
    else
        sample->stack = resolver_host_stack(resolver, &stack);
}

static void on_guest_stack(const GuestStack *stack, void *data)
{
    g_autofree Pending *pending = data;
    guest_frames_write(pending->collection, pending->sample, stack);
    sample_release(pending->collection, pending->sample);
}

static void find_guest_stack(const Collection *collection, Sample *sample)
{
    GuestWalk *walk = g_steal_pointer(&sample->guest_walk);
    if (collection->memory_guests)
        memory_guests_count_sample(collection->memory_guests, sample->tenant, walk);
    if (walk)
        memory_guests_find_stack(collection->memory_guests, sample->tenant, walk, on_guest_stack,
                                 hold(collection, sample));
    else if (sample->guest_address)
        sample->stack = guest_frames_of_address(collection, sample->tenant, sample->guest_address);
}

void sample_find_stack(const Collection *collection, Sample *sample)
{
    sample->holds = 1;
    if (sample->exit_address)
        sample->exit_stack =
            guest_frames_of_address(collection, sample->tenant, sample->exit_address);
    if (sample_is_guest(sample))
        find_guest_stack(collection, sample);
    else
        find_host_stack(collection, sample);
}

void sample_stacks_await(const Collection *collection)
{
    resolver_finish_unwinding(collection->resolver);
    if (collection->memory_guests)
        memory_guests_deliver_all(collection->memory_guests);
}
