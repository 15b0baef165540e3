#include "host/collect/sampler/guest_frames.h"

#include "host/guests/symbols/guest_names.h"

RowId guest_frames_of_address(const Collection *collection, RowId tenant, uint64_t address)
{
    GuestAddress site = { address, guest_address_space(address) == SPACE_GUEST_KERNEL };
    return resolver_push(collection->resolver, 0,
                         guest_names_frame(collection->guest_names, tenant, &site));
}

// A root of the process's own that is no container's cannot be found again, but the process can.
static RowId find_frame(const Collection *collection, RowId tenant, const GuestStack *stack,
                        const GuestFrame *frame)
{
    if (!frame->address) {
        writer_count(collection->writer,
                     frame->is_kernel ? "guest_kernel_stacks_cut" : "guest_stacks_cut", 1);
        return resolver_cut_frame(collection->resolver,
                                  frame->is_kernel ? "guest-kernel" : "guest-user");
    }
    const GuestPlace *place = &frame->place;
    bool is_astray = place->is_in_own_root && !stack->container_id;
    GuestAddress address = { .address = frame->address,
                             .is_kernel = frame->is_kernel,
                             .path = is_astray ? strrchr(place->path, '/') + 1 : place->path,
                             .file_offset = place->file_offset,
                             .stamp = place->stamp,
                             .pid = stack->pid,
                             .container_id = place->is_in_own_root ? stack->container_id : NULL };
    return guest_names_frame(collection->guest_names, tenant, &address);
}

void guest_frames_write(const Collection *collection, Sample *sample, const GuestStack *stack)
{
    for (unsigned i = stack->frames->len; i-- > 0;) {
        const GuestFrame *frame = &g_array_index(stack->frames, GuestFrame, i);
        sample->stack = resolver_push(collection->resolver, sample->stack,
                                      find_frame(collection, sample->tenant, stack, frame));
    }
    if (stack->container_id)
        guest_names_set_container(collection->guest_names, sample->tenant, sample->process,
                                  stack->container_id);
}
