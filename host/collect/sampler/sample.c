#include "host/collect/sampler/sample.h"

static const char *const space_names[] = {
    [SPACE_HOST_USER] = "host-user",
    [SPACE_HOST_KERNEL] = "host-kernel",
    [SPACE_GUEST_USER] = "guest-user",
    [SPACE_GUEST_KERNEL] = "guest-kernel",
};

static Chain copy_chain(uint64_t *to, Chain chain)
{
    if (chain.depth)
        memcpy(to, chain.addresses, chain.depth * sizeof *to);
    return (Chain){ to, chain.depth };
}

Sample *sample_new(Chain kernel, Chain user)
{
    Sample *sample = g_malloc0(sizeof(Sample) + (kernel.depth + user.depth) * sizeof(uint64_t));
    sample->kernel = copy_chain(sample->addresses, kernel);
    sample->user = copy_chain(sample->addresses + kernel.depth, user);
    sample->space = kernel.depth ? SPACE_HOST_KERNEL : SPACE_HOST_USER;
    sample->weight = 1;
    return sample;
}

Sample *sample_new_in_kernel(uint64_t address)
{
    Sample *sample = sample_new((Chain){ &address, address != 0 }, (Chain){ 0 });
    sample->space = SPACE_HOST_KERNEL;
    return sample;
}

void sample_free(Sample *sample)
{
    g_clear_pointer(&sample->victims, g_array_unref);
    g_clear_pointer(&sample->stalls, g_array_unref);
    user_state_free(sample->user_state);
    g_bytes_unref(sample->interpreted);
    g_free(sample->guest_walk);
    g_free(sample);
}

Space guest_address_space(uint64_t address)
{
    return (int64_t)address > 0 ? SPACE_GUEST_USER : SPACE_GUEST_KERNEL;
}

void sample_set_guest(Sample *sample, uint64_t address)
{
    sample->guest_address = address;
    sample->space = guest_address_space(address);
}

bool sample_is_guest(const Sample *sample)
{
    return sample->space == SPACE_GUEST_USER || sample->space == SPACE_GUEST_KERNEL;
}

void sample_add_victim(Sample *sample, RowId victim, Figure count)
{
    if (!sample->victims)
        sample->victims = g_array_new(false, false, sizeof(VictimCount));
    g_array_append_vals(sample->victims, &(VictimCount){ victim, count }, 1);
}

void sample_add_stall(Sample *sample, const StallSampleRow *stall)
{
    if (!sample->stalls)
        sample->stalls = g_array_new(false, false, sizeof(StallSampleRow));
    g_array_append_vals(sample->stalls, stall, 1);
}

static void write_exit_sample(const Sample *sample, Writer *writer)
{
    NameId space = writer_name(writer, space_names[guest_address_space(sample->exit_address)]);
    writer_add(writer, &(ExitSampleRow){ .tenant = sample->tenant,
                                         .space = space,
                                         .reason = sample->reason,
                                         .stack = sample->exit_stack,
                                         .count = sample->weight });
}

void sample_write(const Sample *sample, Writer *writer)
{
    NameId space = writer_name(writer, space_names[sample->space]);
    writer_add(writer, &(SampleRow){ .tenant = sample->tenant,
                                     .process = sample->process,
                                     .vcpu = sample->vcpu,
                                     .space = space,
                                     .reason = sample->reason,
                                     .stack = sample->stack,
                                     .count = sample->weight });
    if (sample->exit_stack)
        write_exit_sample(sample, writer);
    for (unsigned i = 0; sample->victims && i < sample->victims->len; i++) {
        VictimCount each = g_array_index(sample->victims, VictimCount, i);
        writer_add(writer, &(VictimSampleRow){ .victim = each.victim,
                                               .tenant = sample->tenant,
                                               .process = sample->process,
                                               .space = space,
                                               .reason = sample->reason,
                                               .stack = sample->stack,
                                               .count = each.count * sample->weight });
    }
    for (unsigned i = 0; sample->stalls && i < sample->stalls->len; i++) {
        const StallSampleRow *stall = &g_array_index(sample->stalls, StallSampleRow, i);
        writer_add(writer, &(StallSampleRow){ stall->host_tid, stall->began_ns, sample->process,
                                              sample->stack, 1 });
    }
}
