// The input is an ELF file, which gets each request that the sandboxed child answers. Its end also
// serves as a stack to unwind.
#include "symbols/elf_child/handlers.h"
#include "symbols/elf_child/image.h"
#include "symbols/protocol.h"
#include "symbols/user_state.h"

#include <sys/mman.h>
#include <unistd.h>

enum {
    OFFSETS = 256,
    SAMPLES = 32,
    STACK_BYTES = 256,
    LOAD_ADDRESS = 0x400000,
    STACK_ADDRESS = 0x7000000,
};

// The file stands for its own debug file too.
static GVariant *ask(RequestKind kind, GVariant *floating, int fd)
{
    g_autoptr(GVariant) body = g_variant_ref_sink(floating);
    g_autoptr(GBytes) bytes = g_variant_get_data_as_bytes(body);
    g_autoptr(GError) error = NULL;
    GVariant *reply = handle_request(&(Message){ kind, bytes, { fd, fd }, 2 }, &error);
    g_assert_true(!reply != !error);
    return reply;
}

static GVariant *new_numbers(const uint64_t *numbers, size_t count)
{
    return g_variant_new_fixed_array(G_VARIANT_TYPE_UINT64, numbers, count, sizeof *numbers);
}

static void try_names(int fd, size_t size)
{
    uint64_t offsets[OFFSETS];
    for (size_t i = 0; i < OFFSETS; i++)
        offsets[i] = size * i / OFFSETS;
    g_autoptr(GVariant) reply =
        ask(REQUEST_NAME, g_variant_new("(b@at)", true, new_numbers(offsets, OFFSETS)), fd);
    g_assert_cmpuint(g_variant_n_children(reply), ==, OFFSETS);
}

static void try_unwinding(int fd, const uint8_t *data, size_t size)
{
    GVariantBuilder mappings, samples;
    g_variant_builder_init(&mappings, G_VARIANT_TYPE("a(ttt)"));
    g_variant_builder_add(&mappings, "(ttt)", (uint64_t)LOAD_ADDRESS, size, (uint64_t)0);
    g_variant_builder_init(&samples, G_VARIANT_TYPE("a(atay)"));
    size_t stack_size = MIN(size, STACK_BYTES);
    for (size_t i = 0; i < SAMPLES; i++) {
        uint64_t registers[USER_REGISTERS] = { [USER_BP] = STACK_ADDRESS,
                                               [USER_SP] = STACK_ADDRESS,
                                               [USER_IP] = LOAD_ADDRESS + size * i / SAMPLES };
        g_variant_builder_add(&samples, "(@at@ay)", new_numbers(registers, USER_REGISTERS),
                              g_variant_new_fixed_array(G_VARIANT_TYPE_BYTE,
                                                        data + size - stack_size, stack_size, 1));
    }
    g_autoptr(GVariant) reply =
        ask(REQUEST_UNWIND, g_variant_new(UNWIND_REQUEST, &mappings, &samples), fd);
    g_assert_cmpuint(g_variant_n_children(reply), <=, SAMPLES);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int fd = memfd_create("input", 0);
    g_assert_cmpint(pwrite(fd, data, size, 0), ==, size);
    g_autoptr(GVariant) facts = ask(REQUEST_DESCRIBE, g_variant_new(DESCRIBE_REQUEST, true), fd);
    if (facts) {
        try_names(fd, size);
        try_unwinding(fd, data, size);
        g_autoptr(GVariant) symbols = ask(REQUEST_KERNEL, g_variant_new(KERNEL_REQUEST), fd);
    }
    image_trim_cache();
    close(fd);
    return 0;
}
