// The input is an ELF file, which gets each request that the sandboxed child answers.
#include "symbols/elf_child/handlers.h"
#include "symbols/elf_child/image.h"
#include "symbols/reply.h"

#include <sys/mman.h>
#include <unistd.h>

enum {
    OFFSETS = 256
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

static void try_offsets(int fd, size_t size)
{
    uint64_t offsets[OFFSETS];
    for (size_t i = 0; i < OFFSETS; i++)
        offsets[i] = size * i / OFFSETS;
    g_autoptr(GVariant) reply =
        ask(REQUEST_NAME, g_variant_new("(b@at)", true, new_numbers(offsets, OFFSETS)), fd);
    ReplyBytes rest = reply_bytes(reply);
    for (size_t i = 0; i < OFFSETS; i++) {
        g_assert_cmpuint(rest.size, >=, sizeof(NameHeader));
        g_strfreev(reply_take_functions(&rest, &(uint32_t){ 0 }));
    }
    g_assert_cmpuint(rest.size, ==, 0);
    g_autoptr(GVariant) rules = ask(REQUEST_UNWIND, new_numbers(offsets, OFFSETS), fd);
    g_assert_cmpuint(g_variant_get_size(rules), ==, OFFSETS * sizeof(UnwindRule));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int fd = memfd_create("input", 0);
    g_assert_cmpint(pwrite(fd, data, size, 0), ==, size);
    g_autoptr(GVariant) facts = ask(REQUEST_DESCRIBE, g_variant_new(DESCRIBE_REQUEST, true), fd);
    if (facts) {
        try_offsets(fd, size);
        g_autoptr(GVariant) symbols = ask(REQUEST_KERNEL, g_variant_new(KERNEL_REQUEST), fd);
        g_variant_unref(ask(REQUEST_INTERPRETER, g_variant_new(INTERPRETER_REQUEST, false), fd));
    }
    image_trim_cache();
    close(fd);
    return 0;
}
