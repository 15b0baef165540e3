// Wakes user space.
#pragma once

#include "host/collect/bpf/kernel.bpf.h"
#include "host/collect/interrupts/shared.h"

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 4096);
} irq_news SEC(".maps");

static __always_inline bool emit_news(InterruptNews news)
{
    return bpf_ringbuf_output(&irq_news, &news, sizeof news, 0) == 0;
}
