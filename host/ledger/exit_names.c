#include "host/ledger/exit_names.h"

#include <asm/svm.h>
#include <asm/vmx.h>
#include <event-parse.h>
#include <stdint.h>
#include <trace-seq.h>

// The tables in <asm/svm.h> take the vectors' numbers from here.
#include <asm/kvm.h>

#define VMX_FAILED_ENTRY 0x80000000u
#define VMX_FAILED_SUFFIX " FAILED_VMENTRY"

typedef struct {
    int64_t code;
    const char *name;
} CodeName;

// The headers that we are built with may be older than the kernel.
static const CodeName vmx_names[] = {
    VMX_EXIT_REASONS,
    { 77, "TDCALL" },
    { 84, "MSR_READ_IMM" },
    { 85, "MSR_WRITE_IMM" },
};

static const CodeName svm_names[] = {
    SVM_EXIT_REASONS,
    { 0xa5, "buslock" },
    { 0xa6, "idle-halt" },
};

// libtraceevent's plug-in for KVM has spellings of its own. The rest differ only in prefix and
// case.
static const struct {
    const char *plugin;
    const char *kernel;
} spellings[] = {
    { "PENDING_INTERRUPT", "INTERRUPT_WINDOW" },
    { "EXIT_INTR", "interrupt" },
    { "EXIT_IOIO", "io" },
    { "EXIT_VMMCALL", "hypercall" },
    { "EXIT_IDTR_READ", "read_idtr" },
    { "EXIT_GDTR_READ", "read_gdtr" },
    { "EXIT_LDTR_READ", "read_ldtr" },
    { "EXIT_TR_READ", "read_rt" },
    { "EXIT_IDTR_WRITE", "write_idtr" },
    { "EXIT_GDTR_WRITE", "write_gdtr" },
    { "EXIT_LDTR_WRITE", "write_ldtr" },
    { "EXIT_TR_WRITE", "write_rt" },
    { "EXIT_MWAIT_COND", "0x8c" },
    { "EXIT_ERR", "invalid_guest_state" },
};

static const char *intern_take(char *text)
{
    const char *interned = g_intern_string(text);
    g_free(text);
    return interned;
}

static const char *find_code(const CodeName *names, size_t count, uint32_t code)
{
    for (size_t i = 0; i < count; i++)
        if ((uint32_t)names[i].code == code)
            return names[i].name;
    return NULL;
}

static bool set_field(struct tep_event *format, const char *name, GByteArray *record,
                      uint32_t value)
{
    const struct tep_format_field *field = tep_find_any_field(format, name);
    if (!field || field->offset < 0 || field->size <= 0 ||
        (size_t)field->offset + sizeof(value) > record->len)
        return false;
    memcpy(record->data + field->offset, &value, MIN((size_t)field->size, sizeof(value)));
    return true;
}

// Has libtraceevent print a made-up record, whose text goes "reason NAME rip".
static char *ask_format(struct tep_event *format, uint32_t isa, uint32_t code)
{
    enum {
        RECORD_SIZE = 256
    };
    g_autoptr(GByteArray) bytes = g_byte_array_new_take(g_malloc0(RECORD_SIZE), RECORD_SIZE);
    if (!set_field(format, "common_type", bytes, format->id) ||
        !set_field(format, "isa", bytes, isa) || !set_field(format, "exit_reason", bytes, code))
        return NULL;

    struct tep_record record = { .data = bytes->data, .size = RECORD_SIZE };
    struct trace_seq text;
    trace_seq_init(&text);
    tep_print_event(format->tep, &text, &record, "%s", TEP_PRINT_INFO);
    trace_seq_terminate(&text);
    const char *start = strstr(text.buffer, "reason ");
    const char *end = start ? strstr(start + strlen("reason "), " rip") : NULL;
    char *name = NULL;
    if (end) {
        start += strlen("reason ");
        name = g_strstrip(g_strndup(start, end - start));
    }
    trace_seq_destroy(&text);
    return name;
}

static const char *name_code(uint32_t isa, uint32_t code, struct tep_event *format)
{
    const char *name = NULL;
    if (isa == ISA_VMX)
        name = find_code(vmx_names, G_N_ELEMENTS(vmx_names), code);
    else if (isa == ISA_SVM)
        name = find_code(svm_names, G_N_ELEMENTS(svm_names), code);
    if (name)
        return g_intern_static_string(name);

    bool is_known_isa = isa == ISA_VMX || isa == ISA_SVM;
    g_autofree char *text = format && is_known_isa ? ask_format(format, isa, code) : NULL;
    if (text && g_ascii_isalpha(*text))
        return exit_name_from_text(text);
    return intern_take(g_strdup_printf("0x%x", code));
}

const char *exit_name(ExitReason reason, struct tep_event *format)
{
    uint32_t isa = reason >> 32;
    uint32_t code = reason;
    if (isa != ISA_VMX)
        return name_code(isa, code, format);
    const char *name = name_code(isa, code & 0xffff, format);
    return code & VMX_FAILED_ENTRY ? intern_take(g_strconcat(name, VMX_FAILED_SUFFIX, NULL)) : name;
}

const char *exit_name_from_text(const char *text)
{
    for (size_t i = 0; i < G_N_ELEMENTS(spellings); i++)
        if (g_str_equal(text, spellings[i].plugin))
            return g_intern_static_string(spellings[i].kernel);
    if (g_str_has_prefix(text, "EXIT_EXCP_"))
        return intern_take(g_strconcat(text + strlen("EXIT_EXCP_"), " excp", NULL));
    if (g_str_has_prefix(text, "EXIT_"))
        return intern_take(g_ascii_strdown(text + strlen("EXIT_"), -1));
    if (g_str_has_prefix(text, "UNKNOWN (")) {
        uint64_t code = g_ascii_strtoull(text + strlen("UNKNOWN ("), NULL, 10);
        return intern_take(g_strdup_printf("0x%x", (uint32_t)code));
    }

    // Flags of VMX that have no name follow as a number. They make no other reason.
    const char *flags = strstr(text, " 0x");
    return intern_take(g_strndup(text, flags ? (size_t)(flags - text) : strlen(text)));
}

bool exit_name_is_halt(const char *name)
{
    static const char *const halts[] = { "HLT", "hlt", "idle-halt", "WFx", NULL };
    return g_strv_contains(halts, name);
}
