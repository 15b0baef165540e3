#include "host/import/exit_spelling.h"

#include "host/ledger/exit_names.h"

// The class of the last trap stays in its register, so it means nothing for any other exception.
static const char *arm64_name(const TraceExit *exit)
{
    enum {
        SERROR_PENDING = 1u << 31
    };
    static const char *const exceptions[] = { "IRQ", "SERROR", NULL, "HYP_GONE" };
    static const char *const classes[] = {
        [0x00] = "UNKNOWN",     [0x01] = "WFx",         [0x03] = "CP15_32",     [0x04] = "CP15_64",
        [0x05] = "CP14_MR",     [0x06] = "CP14_LS",     [0x07] = "FP_ASIMD",    [0x08] = "CP10_ID",
        [0x09] = "PAC",         [0x0c] = "CP14_64",     [0x12] = "HVC32",       [0x13] = "SMC32",
        [0x15] = "SVC64",       [0x16] = "HVC64",       [0x17] = "SMC64",       [0x18] = "SYS64",
        [0x19] = "SVE",         [0x1a] = "ERET",        [0x20] = "IABT_LOW",    [0x24] = "DABT_LOW",
        [0x30] = "BREAKPT_LOW", [0x32] = "SOFTSTP_LOW", [0x34] = "WATCHPT_LOW", [0x3c] = "BRK64",
    };
    uint32_t code = exit->code & ~SERROR_PENDING;
    if (code != TRACE_ARM_TRAP && code < G_N_ELEMENTS(exceptions))
        return g_intern_static_string(exceptions[code]);
    if (code == TRACE_ARM_TRAP && exit->arm_class < G_N_ELEMENTS(classes) &&
        classes[exit->arm_class])
        return g_intern_static_string(classes[exit->arm_class]);
    g_autofree char *name = code == TRACE_ARM_TRAP ? g_strdup_printf("TRAP 0x%x", exit->arm_class)
                                                   : g_strdup_printf("0x%x", code);
    return g_intern_string(name);
}

const char *exit_spelling_name(const TraceExit *exit)
{
    if (exit->isa == TRACE_ISA_SPELLED)
        return exit_name_from_text(exit->spelling);
    if (exit->isa == TRACE_ISA_ARM64)
        return arm64_name(exit);
    return exit_name(exit_reason(exit->isa, exit->code), NULL);
}
