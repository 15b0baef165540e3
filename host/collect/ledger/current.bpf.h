// Lets any BPF program ask the ledger who is running. Its loader calls ledger_share() before it
// loads the object, and turns a Slot into a tenant with ledger_owner().
#pragma once

#include "host/collect/bpf/kernel.bpf.h"
#include "host/collect/ledger/shared.h"

DEFINE_MMAPABLE_ARRAY(ledger_cpus, Cpu);
DEFINE_MMAPABLE_ARRAY(ledger_threads, LiveThread);
DEFINE_MAP(tid_pages, ARRAY, __u32, TidPage, 1);

static __always_inline Slot *tid_entry(__u32 tid)
{
    __u32 number = tid / TIDS_PER_PAGE;
    TidPage *page = bpf_map_lookup_elem(&tid_pages, &number);
    return page ? &page->slots[tid % TIDS_PER_PAGE] : NULL;
}

static __always_inline Cpu *ledger_cpu(__u32 number)
{
    return bpf_map_lookup_elem(&ledger_cpus, &number);
}

// Its `current` is the slot of the running thread.
static __always_inline Cpu *ledger_this_cpu(void)
{
    return ledger_cpu(bpf_get_smp_processor_id());
}

// NULL unless the slot is one thread's. Its thread.budget has the phase and the exit being handled.
static __always_inline LiveThread *ledger_thread(Slot slot)
{
    return slot >= SLOT_FIRST_THREAD ? bpf_map_lookup_elem(&ledger_threads, &slot) : NULL;
}

// The slot of the running thread. That is LIKELY, as a rule Cpu.current, unless the kernel hid a
// switch.
static __always_inline Slot ledger_current_slot(Slot likely)
{
    __u32 tid = current_tid();
    const LiveThread *live = ledger_thread(likely);
    if (live && live->identity.tid == tid)
        return likely;
    if (!tid)
        return SLOT_IDLE;
    const Slot *entry = tid_entry(tid);
    return entry ? *entry : SLOT_UNKNOWN;
}

static __always_inline Slot ledger_running_slot(void)
{
    const Cpu *cpu = ledger_this_cpu();
    return ledger_current_slot(cpu ? cpu->current : SLOT_UNKNOWN);
}
