// Our part in reading a trace.dat: finding its clock, and mending one that is cut.
#include "host/import/trace_dat_prepare.h"

#include <sys/mman.h>
#include <unistd.h>

static void check_warning(G_GNUC_UNUSED TraceSink *sink, const char *text)
{
    g_assert_nonnull(strstr(text, "truncated"));
}

static void ignore_scope(G_GNUC_UNUSED TraceSink *sink, G_GNUC_UNUSED TraceScope scope)
{
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int fd = memfd_create("trace", MFD_CLOEXEC);
    g_assert_cmpint(pwrite(fd, data, size, 0), ==, size);
    g_autoptr(TraceInput) input = trace_input_new(dup(fd), NULL);
    g_autoptr(GError) error = NULL;
    bool is_ready = trace_dat_prepare(
        input, &(TraceSink){ .narrow = ignore_scope, .warn = check_warning }, &error);
    g_assert_cmpint(is_ready, ==, !error);

    // Only a copy may be mended.
    g_autofree uint8_t *after = g_malloc(size + 1);
    ssize_t size_after = pread(fd, after, size + 1, 0);
    g_assert_cmpmem(after, size_after, data, size);
    close(fd);
    return 0;
}
