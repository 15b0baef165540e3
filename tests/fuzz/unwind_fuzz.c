// The input is the program of a forged unwind table, and also a stack to walk by that table. It is
// then taken for the rules themselves, as from a child that was taken over.
#include "symbols/elf_child/unwind_x86.h"
#include "symbols/stack_walk.h"

#include <dwarf.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    CODE_BYTES = 32,
    MAX_PROGRAM_BYTES = 256,
    STACK_ADDRESS = 0x1000,
};

#define SECTION_NAMES "\0.eh_frame"

typedef struct {
    Elf64_Ehdr header;
    Elf64_Phdr segment;
    Elf64_Shdr sections[3];
    char names[16];
    struct {
        uint32_t length, id;
        uint8_t version, augmentation, code_alignment, data_alignment, return_register;
        uint8_t program[11];
    } cie;
    struct {
        uint32_t length, cie_distance;
        uint64_t start, size;
        uint8_t program[MAX_PROGRAM_BYTES];
    } fde;
} Forgery;

// libdw makes room for any register that a table names. In the sandbox a limit refuses it too.
const char *__asan_default_options(void)
{
    return "allocator_may_return_null=1:max_allocation_size_mb=32";
}

static void read_rules(const uint8_t *data, size_t size, UnwindRule rules[CODE_BYTES])
{
    Forgery file = {
        .header = { { ELFMAG0, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
                    .e_machine = data[0] & 1 ? EM_386 : EM_X86_64,
                    .e_version = EV_CURRENT,
                    .e_phoff = offsetof(Forgery, segment),
                    .e_shoff = offsetof(Forgery, sections),
                    .e_phentsize = sizeof file.segment,
                    .e_phnum = 1,
                    .e_shentsize = sizeof *file.sections,
                    .e_shnum = G_N_ELEMENTS(file.sections),
                    .e_shstrndx = 1 },
        .segment = { PT_LOAD, .p_filesz = sizeof file },
        .sections[1] = { 0, SHT_STRTAB, .sh_offset = offsetof(Forgery, names),
                         .sh_size = sizeof file.names },
        .sections[2] = { 1, SHT_PROGBITS, .sh_offset = offsetof(Forgery, cie),
                         .sh_size = sizeof file.cie + sizeof file.fde },
        .names = SECTION_NAMES,
        .cie = { sizeof file.cie - 4,
                 0,
                 1,
                 0,
                 1,
                 0x78,
                 USER_IP,
                 { DW_CFA_def_cfa, USER_SP, 8, DW_CFA_offset | USER_IP, 1 } },
        .fde = { sizeof file.fde - 4, sizeof file.cie + 4, 0, CODE_BYTES },
    };
    memcpy(file.fde.program, data + 1, MIN(size - 1, sizeof file.fde.program));
    int fd = memfd_create("forgery", 0);
    g_assert_cmpint(write(fd, &file, sizeof file), ==, sizeof file);
    uint64_t offsets[CODE_BYTES];
    for (size_t i = 0; i < CODE_BYTES; i++)
        offsets[i] = i;
    Image *image = image_open(fd, NULL);
    unwind_read_rules(image, offsets, CODE_BYTES, rules);
    // With no forged program the table is sound, which shows that it is read at all.
    if (size == 1 && file.header.e_machine == EM_X86_64)
        g_assert_cmpint(rules[0].cfa.offset, ==, 8);
    image->used_us = 0;
    image_trim_cache();
    close(fd);
}

static void walk_stack(const uint8_t *data, size_t size, const UnwindRule rules[CODE_BYTES],
                       uint64_t ip)
{
    static const uint64_t chain[] = { 0, 1, 2, 3, 4, 5, 6, 7 };
    UserState state = {
        { [USER_BP] = STACK_ADDRESS + 16, [USER_SP] = STACK_ADDRESS, [USER_IP] = ip },
        .is_32_bit = data[0] & 1,
        .stack = data,
        .stack_size = size,
        .chain = { chain, G_N_ELEMENTS(chain) }
    };
    StackWalk walk;
    stack_walk_begin(&walk, &state);
    for (bool goes_on = true; goes_on;) {
        UnwindRule rule = rules[stack_walk_address(&walk) % CODE_BYTES];
        rule.precedes_return |= data[0] & 2;
        goes_on = stack_walk_step(&walk, &(CodeMapping){ 0 }, &rule);
    }
    Unwound unwound = stack_walk_end(&walk);
    g_assert_cmpuint(unwound.depth, >=, 1);
    g_assert_cmpuint(unwound.depth, <=, MAX_UNWOUND_FRAMES);
    g_assert_cmpuint(unwound.frames[0].address, ==, ip);
    g_free(unwound.frames);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;
    UnwindRule read[CODE_BYTES], forged[CODE_BYTES] = { 0 };
    read_rules(data, size, read);
    memcpy(forged, data, MIN(size, sizeof forged));
    for (uint64_t ip = 0; ip < CODE_BYTES; ip += 4) {
        walk_stack(data, size, read, ip);
        walk_stack(data, size, forged, ip);
    }
    return 0;
}
