#include "host/collect/sampler/kvm_window.h"

#include <asm/processor-flags.h>

void kvm_window_forget(KvmWindow *window)
{
    kallsyms_free(window->table);
    *window = (KvmWindow){ 0 };
}

// Where KVM is built in, the window is in the first of these that was not inlined into the next.
static bool is_in_kvm(KernelSymbol symbol)
{
    return g_strcmp0(symbol.module, "kvm") == 0 ||
           (symbol.function && (g_str_has_prefix(symbol.function, "vcpu_enter_guest") ||
                                g_str_has_prefix(symbol.function, "vcpu_run") ||
                                g_str_has_prefix(symbol.function, "kvm_arch_vcpu_ioctl_run")));
}

bool kvm_window_was_busy(KvmWindow *window, uint64_t host_address, uint64_t host_flags)
{
    // With interrupts off, it is KVM itself that has called the handler.
    if (!(host_flags & X86_EFLAGS_IF))
        return false;
    if (!window->has_tried)
        *window = (KvmWindow){ true, kallsyms_read_running(NULL) };
    return window->table && !is_in_kvm(kallsyms_find(window->table, host_address));
}
