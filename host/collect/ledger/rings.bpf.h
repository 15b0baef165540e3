// What the hooks send to user space beside the slots: wait samples, events, and counts of what was
// lost.
#pragma once

#include "host/collect/ledger/current.bpf.h"
#include "host/ledger/machine.h"

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} wait_samples SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} events SEC(".maps");

const volatile __u64 ring_bytes;

SamplingSettings sampling __attribute__((aligned(64)));
Counters counters __attribute__((aligned(64)));

static __always_inline void emit_event(void *item, __u64 size)
{
    if (bpf_ringbuf_output(&events, item, size, 0) != 0)
        __sync_fetch_and_add(&counters.lost_events, 1);
}

// User space takes the samples at each reading, and is woken only if they pile up before then. One
// that YIELDS leaves half of the ring to the others.
static __always_inline void emit_sample(const void *sample, __u64 size, bool yields)
{
    __u64 unread_bytes = bpf_ringbuf_query(&wait_samples, BPF_RB_AVAIL_DATA);
    if ((yields && unread_bytes > ring_bytes / 2) ||
        bpf_ringbuf_output(&wait_samples, (void *)sample, size, BPF_RB_NO_WAKEUP) != 0)
        __sync_fetch_and_add(&counters.lost_samples, 1);
    if (!counters.is_reader_woken && unread_bytes > ring_bytes / 4) {
        counters.is_reader_woken = true;
        emit_event(&(LedgerEvent){ .kind = EVENT_MANY_SAMPLES }, sizeof(LedgerEvent));
    }
}

// Forced samples come as fast as threads are made.
VERIFIED_ONCE int send_wait_sample(const struct WaitSample *sample)
{
    if (!sample)
        return 0;
    bool is_forced = (sample->kind == SAMPLE_BLAME && sample->blame.is_forced) ||
                     (sample->kind == SAMPLE_STALL && sample->stall.is_forced);
    emit_sample(sample, sizeof(*sample), is_forced);
    return 0;
}

static __always_inline void emit_wait_sample(__attribute__((unused)) SamplingSettings *to,
                                             const WaitSample *sample)
{
    send_wait_sample(sample);
}
