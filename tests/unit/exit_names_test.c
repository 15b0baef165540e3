#include "host/ledger/exit_names.h"

#include <event-parse.h>

static const char *name_of(unsigned isa, unsigned code)
{
    return exit_name(exit_reason(isa, code), NULL);
}

static void test_each_instruction_set_has_its_own_codes(void)
{
    g_assert_cmpstr(name_of(ISA_SVM, 0x78), ==, "hlt");
    g_assert_cmpstr(name_of(ISA_SVM, 0x400), ==, "npf");
    g_assert_cmpstr(name_of(ISA_SVM, 0x4e), ==, "PF excp");
    g_assert_cmpstr(name_of(ISA_SVM, 0xffffffff), ==, "invalid_guest_state");
    g_assert_cmpstr(name_of(ISA_VMX, 12), ==, "HLT");
    g_assert_cmpstr(name_of(ISA_VMX, 48), ==, "EPT_VIOLATION");
}

static void test_only_a_failed_entry_changes_a_reason_of_vmx(void)
{
    g_assert_cmpstr(name_of(ISA_VMX, 0x80000021), ==, "INVALID_STATE FAILED_VMENTRY");
    g_assert_cmpstr(name_of(ISA_VMX, 0x04000030), ==, "EPT_VIOLATION");
}

static void test_unknown_codes_keep_their_numbers(void)
{
    g_assert_cmpstr(name_of(ISA_SVM, 0x3fe), ==, "0x3fe");
    g_assert_cmpstr(name_of(ISA_SVM, 0x3ff), ==, "0x3ff");
    g_assert_cmpstr(name_of(9, 12), ==, "0xc");
}

static void test_text_comes_to_the_kernels_spelling(void)
{
    static const char *const cases[][2] = {
        { "EXIT_NPF", "npf" },
        { "EXIT_IOIO", "io" },
        { "EXIT_INTR", "interrupt" },
        { "EXIT_EXCP_PF", "PF excp" },
        { "PF excp", "PF excp" },
        { "PENDING_INTERRUPT", "INTERRUPT_WINDOW" },
        { "EPT_VIOLATION 0x4000000", "EPT_VIOLATION" },
        { "INVALID_STATE FAILED_VMENTRY", "INVALID_STATE FAILED_VMENTRY" },
        { "UNKNOWN (1023)", "0x3ff" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        g_assert_cmpstr(exit_name_from_text(cases[i][0]), ==, cases[i][1]);
}

static void test_a_newer_kernel_symbols_its_own_codes(const void *offset)
{
    g_autofree char *text =
        g_strdup_printf("name: kvm_exit\nID: 97\nformat:\n"
                        "\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n\n"
                        "\tfield:unsigned int exit_reason;\toffset:%d;\tsize:4;\tsigned:0;\n"
                        "\tfield:u32 isa;\toffset:32;\tsize:4;\tsigned:0;\n\n"
                        "print fmt: \"vcpu 0 reason %%s rip 0x0\", (REC->isa == 1) ? "
                        "__print_symbolic(REC->exit_reason & 0xffff, { 999, \"NEW_ON_INTEL\" }) : "
                        "__print_symbolic(REC->exit_reason, { 0x3e0 + 7, \"new on amd\" })\n",
                        GPOINTER_TO_INT(offset));
    struct tep_handle *formats = tep_alloc();
    g_assert_cmpint(tep_parse_event(formats, text, strlen(text), "kvm"), ==, 0);
    struct tep_event *format = tep_find_event(formats, 97);
    g_assert_cmpstr(exit_name(exit_reason(ISA_VMX, 999), format), ==, "NEW_ON_INTEL");
    g_assert_cmpstr(exit_name(exit_reason(ISA_SVM, 999), format), ==, "new on amd");
    g_assert_cmpstr(exit_name(exit_reason(ISA_SVM, 998), format), ==, "0x3e6");
    tep_free(formats);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
#define ADD(name) g_test_add_func("/exit_names/" #name, test_##name)
    ADD(each_instruction_set_has_its_own_codes);
    ADD(only_a_failed_entry_changes_a_reason_of_vmx);
    ADD(unknown_codes_keep_their_numbers);
    ADD(text_comes_to_the_kernels_spelling);
    g_test_add_data_func("/exit_names/format/reason_at_8", GINT_TO_POINTER(8),
                         test_a_newer_kernel_symbols_its_own_codes);
    g_test_add_data_func("/exit_names/format/reason_at_16", GINT_TO_POINTER(16),
                         test_a_newer_kernel_symbols_its_own_codes);
    return g_test_run();
}
