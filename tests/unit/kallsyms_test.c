#include "symbols/kallsyms.h"
#include "tests/fixtures/scratch.h"

#include <fcntl.h>
#include <unistd.h>

static const char listing[] = "root@web-01:~# cat /proc/kallsyms\n"
                              "\n"
                              "0000000000001000 A cpu_debug_store\n"
                              "ffffffff81000100 T second\n"
                              "ffffffff81000000 T _text\n"
                              "ffffffff81000000 T first\n"
                              "ffffffff81000200 T __ia32_sys_getpid\n"
                              "ffffffff81000200 T __x64_sys_getpid\n"
                              "ffffffff81000300 T _etext\n"
                              "ffffffff82000000 D jiffies\n"
                              "ffffffff83000000 T _sinittext\n"
                              "ffffffff83000000 T early_idt_handler_array\n"
                              "ffffffff83000100 T start_kernel\n"
                              "ffffffff83000200 T _einittext\n"
                              "ffffffffc0001000 t svm_vcpu_run\t[kvm_amd]\n"
                              "ffffffffc0800000 t bpf_prog_6deef7357e7b4530_hook    [bpf]\n"
                              "root@web-01:~# ";

static Kallsyms *parse(const char *text, GError **error)
{
    return kallsyms_parse(text, strlen(text), "kallsyms", error);
}

static void expect(const Kallsyms *table, uint64_t address, const char *function,
                   const char *module)
{
    KernelSymbol symbol = kallsyms_find(table, address);
    g_assert_cmpstr(symbol.function, ==, function);
    g_assert_cmpstr(symbol.module, ==, module);
}

static void test_finds_symbols_listed_in_any_order(void)
{
    g_autoptr(Kallsyms) table = parse(listing, NULL);
    expect(table, 0xffffffff810000ff, "first", "kernel");
    expect(table, 0xffffffff81000100, "second", "kernel");
    expect(table, 0xffffffff81000210, "__x64_sys_getpid", "kernel");
    expect(table, 0xffffffffc0001010, "svm_vcpu_run", "kvm_amd");
    expect(table, 0xffffffffc0800010, "bpf_prog_6deef7357e7b4530_hook", "bpf");
}

static void test_names_the_text_that_boots(void)
{
    g_autoptr(Kallsyms) table = parse(listing, NULL);
    expect(table, 0xffffffff83000010, "early_idt_handler_array", "kernel");
    expect(table, 0xffffffff83000110, "start_kernel", "kernel");
    expect(table, 0xffffffff83000210, NULL, NULL);
    g_assert_true(kallsyms_relocate(table, "_text", 0xffffffff91000000));
    expect(table, 0xffffffff93000110, "start_kernel", "kernel");
}

static void test_names_nothing_outside_code(void)
{
    static const uint64_t addresses[] = { 0x1010, 0xffffffff81000310, 0xffffffff82000008,
                                          0xffffffffc0400000, 0xffffffffc0900000 };
    g_autoptr(Kallsyms) table = parse(listing, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(addresses); i++)
        expect(table, addresses[i], NULL, NULL);
}

static void test_modules_end_where_their_list_says(void)
{
    g_autoptr(Scratch) scratch = scratch_new();
    int fd = open(scratch_write(scratch, "modules",
                                "kvm_amd 16384 2 - Live 0xffffffffc0001000 (E)\r\n"
                                "bare 4096 0 - Live 0xffffffffc0010000\r\n",
                                -1),
                  O_RDONLY);
    g_autoptr(Kallsyms) table = parse(listing, NULL);
    g_assert_true(kallsyms_read_modules(table, fd, "modules", NULL));
    close(fd);
    expect(table, 0xffffffffc0004fff, "svm_vcpu_run", "kvm_amd");
    expect(table, 0xffffffffc0005000, NULL, NULL);
    expect(table, 0xffffffffc0010010, NULL, "bare");
}

static void test_relocating_moves_the_kernel_and_drops_modules(void)
{
    g_autoptr(Kallsyms) table = parse(listing, NULL);
    g_assert_false(kallsyms_relocate(table, "absent", 1));
    g_assert_true(kallsyms_relocate(table, "_text", 0xffffffff9a000000));
    expect(table, 0xffffffff9a000104, "second", "kernel");
    expect(table, 0xffffffff81000104, NULL, NULL);
    expect(table, 0xffffffffc0001010, NULL, NULL);
}

static void test_a_cut_name_is_not_used(void)
{
    g_autoptr(Kallsyms) table =
        parse("ffffffff81000000 T _text\nffffffff81000010 T whole\nffffffff81000020 T chach", NULL);
    expect(table, 0xffffffff81000018, "whole", "kernel");
    expect(table, 0xffffffff81000028, NULL, NULL);
}

static void test_each_useless_file_has_its_own_message(void)
{
    static const char *const cases[][2] = {
        { "", "it is empty" },
        { "0000000000000000 T _text\n0000000000000000 T a\n", "every address is zero" },
        { "ffffffff81000100 T second\n", "lacks _text" },
        { "\177ELF\2\1\1", "an ELF file" },
        { "Permission denied\n", "no symbols" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        g_assert_null(parse(cases[i][0], &error));
        g_assert_nonnull(strstr(error->message, cases[i][1]));
        g_assert_nonnull(strstr(error->message, "\nhint: "));
    }
}

static void test_refuses_a_file_past_the_limit_unread(void)
{
    g_autoptr(Scratch) scratch = scratch_new();
    int fd = open(scratch_write(scratch, "kallsyms", listing, -1), O_RDWR);
    g_assert_no_errno(ftruncate(fd, 1 << 30));
    g_autoptr(GError) error = NULL;
    g_assert_null(kallsyms_read(fd, "kallsyms", &error));
    g_assert_error(error, SYMBOLS_ERROR, SYMBOLS_ERROR_LIMIT);
    g_assert_cmpint(lseek(fd, 0, SEEK_CUR), <=, 4096);
    close(fd);
}

static Kallsyms *parse_modules(int count, GError **error)
{
    g_autoptr(GString) text = g_string_new("ffffffff81000000 T _text\n");
    for (int i = 0; i < count; i++)
        g_string_append_printf(text, "ffffffffc%07x t init [module%d]\n", i * 16, i);
    return parse(text->str, error);
}

// The kernel itself is one of the 4096.
static void test_refuses_more_modules_than_the_limit(void)
{
    g_autoptr(Kallsyms) table = parse_modules(4095, NULL);
    expect(table, 0xffffffffc0000000 + 4094 * UINT64_C(16), "init", "module4094");
    g_autoptr(GError) error = NULL;
    g_assert_null(parse_modules(4096, &error));
    g_assert_error(error, SYMBOLS_ERROR, SYMBOLS_ERROR_LIMIT);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/kallsyms/any-order", test_finds_symbols_listed_in_any_order);
    g_test_add_func("/kallsyms/init-text", test_names_the_text_that_boots);
    g_test_add_func("/kallsyms/outside-code", test_names_nothing_outside_code);
    g_test_add_func("/kallsyms/modules", test_modules_end_where_their_list_says);
    g_test_add_func("/kallsyms/relocate", test_relocating_moves_the_kernel_and_drops_modules);
    g_test_add_func("/kallsyms/cut-name", test_a_cut_name_is_not_used);
    g_test_add_func("/kallsyms/messages", test_each_useless_file_has_its_own_message);
    g_test_add_func("/kallsyms/limit", test_refuses_a_file_past_the_limit_unread);
    g_test_add_func("/kallsyms/module-limit", test_refuses_more_modules_than_the_limit);
    return g_test_run();
}
