// Chooses among the ledger's programs for KVM, and attaches them. libbpf fits a program to KVM's
// types as it loads it, so KVM has to be there by then.
#pragma once

#include "host/recording/writer.h"

struct ledger_bpf;

typedef struct {
    struct tep_event *exit_format; // NULL where exits cannot be traced
    bool knows_halts;              // which takes KVM's types
    GSList *interrupt_links;       // for loader_detach()
} KvmHooks;

// Whether KVM can run guests, which takes its vendor's module too.
bool kvm_is_loaded(void);

// Between open and load, call one of these two. MAY_CAST is whether to use bpf_rdonly_cast().
void kvm_hooks_choose(KvmHooks *hooks, struct ledger_bpf *bpf, bool may_cast, Writer *writer);
void kvm_hooks_leave_out(struct ledger_bpf *bpf);

// Returns false and sets errno on failure. The object holds all links but the interrupts'.
bool kvm_hooks_attach(KvmHooks *hooks, struct ledger_bpf *bpf);
