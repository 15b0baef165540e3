#include "host/collect/ledger/kvm_hooks.h"

#include "host/collect/bpf/kernel_types.h"
#include "host/collect/bpf/loader.h"
#include "host/collect/ledger/shared.h"
#include "host/collect/trace_formats.h"

#include "host/collect/ledger/ledger.skel.h"

#include <event-parse.h>

// The tracepoints at which the host begins to handle an interrupt. A kernel may lack some.
static const char *const interrupt_entries[] = {
    "irq_handler_entry",          "local_timer_entry", "call_function_entry",
    "call_function_single_entry", "reschedule_entry",  "irq_work_entry",
};

bool kvm_is_loaded(void)
{
    return g_file_test("/sys/class/misc/kvm", G_FILE_TEST_EXISTS);
}

static bool is_svm(void)
{
    return g_file_test("/sys/module/kvm_amd/parameters", G_FILE_TEST_EXISTS);
}

static int find_exit_field(struct tep_event *format, const char *name)
{
    const struct tep_format_field *field = format ? tep_find_field(format, name) : NULL;
    return field && field->size == sizeof(uint32_t) ? field->offset : -1;
}

static void choose_exit_format(KvmHooks *hooks, struct ledger_bpf *bpf, Writer *writer)
{
    struct tep_event *format = kernel_event("kvm", "kvm_exit");
    int reason_offset = find_exit_field(format, "exit_reason");
    int isa_offset = find_exit_field(format, "isa");
    if (reason_offset >= 0 && isa_offset >= 0) {
        hooks->exit_format = format;
        bpf->rodata->reason_offset = reason_offset;
        bpf->rodata->isa_offset = isa_offset;
    } else if (format) {
        writer_warn_onward(writer, 0,
                           "kvm_exit has no field exit_reason or isa, so VM exits are not counted");
    } else if (!kernel_event("sched", "sched_switch")) {
        writer_warn_onward(writer, 0,
                           "tracefs cannot be read, so VM exits are not counted" HINT
                           "mount -t tracefs tracefs /sys/kernel/tracing");
    }
}

static void set_autoload(struct ledger_bpf *bpf, bool has_kvm, bool has_exits, bool has_svm_types,
                         bool may_cast)
{
    bpf_program__set_autoload(bpf->progs.on_kvm_fpu, has_kvm);
    bpf_program__set_autoload(bpf->progs.on_kvm_halted, has_kvm);
    bpf_program__set_autoload(bpf->progs.is_logging_dirty, has_kvm);
    bpf_program__set_autoload(bpf->progs.on_kvm_exit, has_exits);
    bpf_program__set_autoload(bpf->progs.on_kvm_entry, has_exits);
    bpf_program__set_autoload(bpf->progs.on_interrupt, has_exits && is_svm());
    bpf_program__set_autoload(bpf->progs.knows_svm, has_svm_types);
    bpf_program__set_autoload(bpf->progs.on_svm_exit, has_svm_types && !may_cast);
    bpf_program__set_autoload(bpf->progs.on_svm_exit_casting, has_svm_types && may_cast);
}

void kvm_hooks_choose(KvmHooks *hooks, struct ledger_bpf *bpf, bool may_cast, Writer *writer)
{
    choose_exit_format(hooks, bpf, writer);
    hooks->knows_halts = kernel_has_module_types("kvm") || kernel_has_field("kvm_vcpu", "wait");
    bool has_exits = hooks->exit_format;
    set_autoload(bpf, true, has_exits, has_exits && kernel_has_module_types("kvm_amd"), may_cast);
}

void kvm_hooks_leave_out(struct ledger_bpf *bpf)
{
    set_autoload(bpf, false, false, false, false);
}

// KVM's tracepoints exist only while its module is loaded.
static bool attach_if_there(struct bpf_link **link, const struct bpf_program *program)
{
    *link = bpf_program__attach(program);
    return *link || errno == ENOENT;
}

static bool attach_exit(const KvmHooks *hooks, struct ledger_bpf *bpf)
{
    if (loader_ask(bpf->progs.knows_svm))
        return bpf_program__autoload(bpf->progs.on_svm_exit)
                   ? attach_if_there(&bpf->links.on_svm_exit, bpf->progs.on_svm_exit)
                   : attach_if_there(&bpf->links.on_svm_exit_casting,
                                     bpf->progs.on_svm_exit_casting);
    bpf->links.on_kvm_exit = loader_attach_event(bpf->progs.on_kvm_exit, hooks->exit_format);
    return bpf->links.on_kvm_exit;
}

static bool attach_interrupts(KvmHooks *hooks, const struct bpf_program *program)
{
    for (size_t i = 0; i < G_N_ELEMENTS(interrupt_entries); i++)
        if (!loader_attach_raw(&hooks->interrupt_links, program, interrupt_entries[i]) &&
            errno != ENOENT)
            return false;
    return true;
}

// What ends a phase is attached before what begins it, or a thread could be left in it.
bool kvm_hooks_attach(KvmHooks *hooks, struct ledger_bpf *bpf)
{
    if (!attach_if_there(&bpf->links.on_kvm_fpu, bpf->progs.on_kvm_fpu) ||
        !attach_if_there(&bpf->links.on_kvm_halted, bpf->progs.on_kvm_halted))
        return false;
    if (!hooks->exit_format)
        return true;
    return attach_exit(hooks, bpf) &&
           attach_if_there(&bpf->links.on_kvm_entry, bpf->progs.on_kvm_entry) &&
           (!bpf_program__autoload(bpf->progs.on_interrupt) ||
            attach_interrupts(hooks, bpf->progs.on_interrupt));
}
