// What the hooks tell user space beside the slots: notes, news, and counts of what was lost.
#pragma once

#include "host/collect/ledger/current.bpf.h"
#include "host/ledger/machine.h"

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} notes SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} news SEC(".maps");

const volatile __u64 note_bytes;

Notebook notebook __attribute__((aligned(64)));
Counters counters __attribute__((aligned(64)));

static __always_inline void tell(void *item, __u64 size)
{
    if (bpf_ringbuf_output(&news, item, size, 0) != 0)
        __sync_fetch_and_add(&counters.lost_news, 1);
}

// User space takes the notes at each reading, and is woken only if they pile up before then. Forced
// samples come as fast as threads are made, so they leave half of the ring to the others.
static __noinline void notebook_write(__attribute__((unused)) Notebook *to, const Note *note)
{
    __u64 unread_bytes = bpf_ringbuf_query(&notes, BPF_RB_AVAIL_DATA);
    bool yields =
        note->kind == NOTE_BLAME && note->blame.is_forced && unread_bytes > note_bytes / 2;
    if (yields || bpf_ringbuf_output(&notes, (void *)note, sizeof(*note), BPF_RB_NO_WAKEUP) != 0)
        __sync_fetch_and_add(&counters.lost_notes, 1);
    if (!counters.has_rung && unread_bytes > note_bytes / 4) {
        counters.has_rung = true;
        tell(&(News){ .kind = NEWS_MANY_NOTES }, sizeof(News));
    }
}
