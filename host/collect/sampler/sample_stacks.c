#include "host/collect/sampler/sample_stacks.h"

#include "host/collect/guest_memory/guest_memory.h"
#include "host/guests/symbols/guest_names.h"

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

static void push_guest_frame(const Collection *collection, Sample *sample, GuestAddress address)
{
    RowId frame = guest_names_frame(collection->guest_names, sample->tenant, &address);
    sample->stack = resolver_push(collection->resolver, sample->stack, frame);
}

static void push_sampled_address(const Collection *collection, Sample *sample)
{
    if (!sample->guest_address)
        return;
    push_guest_frame(collection, sample,
                     (GuestAddress){ .address = sample->guest_address,
                                     .is_kernel = sample->space == SPACE_GUEST_KERNEL });
}

static void on_files_found(const GuestPlace *places, void *data)
{
    g_autofree Pending *pending = data;
    const Collection *collection = pending->collection;
    Sample *sample = pending->sample;
    const GuestWalk *walk = sample->guest_walk;
    for (unsigned i = walk->depth; i-- > 0;)
        push_guest_frame(collection, sample,
                         (GuestAddress){ .address = walk->frames[i],
                                         .path = places ? places[i].path : NULL,
                                         .file_offset = places ? places[i].file_offset : 0,
                                         .stamp = places ? places[i].stamp : (GuestStamp){ 0 } });
    if (sample->space == SPACE_GUEST_KERNEL)
        push_sampled_address(collection, sample);
    sample_release(pending->collection, sample);
}

static void find_guest_stack(const Collection *collection, Sample *sample)
{
    const GuestWalk *walk = sample->guest_walk;
    if (collection->memory_guests)
        memory_guests_count_sample(collection->memory_guests, sample->tenant, walk);
    if (!walk) {
        push_sampled_address(collection, sample);
        return;
    }
    if (walk->is_cut)
        writer_count(collection->writer, "guest_stacks_cut", 1);
    memory_guests_find_files(collection->memory_guests, sample->tenant, walk, on_files_found,
                             hold(collection, sample));
}

static void find_exit_stack(const Collection *collection, Sample *sample)
{
    uint64_t address = sample->exit_address;
    GuestAddress site = { address, guest_address_space(address) == SPACE_GUEST_KERNEL };
    RowId frame = guest_names_frame(collection->guest_names, sample->tenant, &site);
    sample->exit_stack = resolver_push(collection->resolver, 0, frame);
}

void sample_find_stack(const Collection *collection, Sample *sample)
{
    sample->holds = 1;
    if (sample->exit_address)
        find_exit_stack(collection, sample);
    if (sample_is_guest(sample))
        find_guest_stack(collection, sample);
    else
        find_host_stack(collection, sample);
}

void sample_stacks_await(const Collection *collection, int64_t wait_us)
{
    resolver_finish_unwinding(collection->resolver);
    if (collection->memory_guests)
        memory_guests_deliver_all(collection->memory_guests, wait_us);
}
