// A whole import of perf.data or ftrace text: what the readers make goes on to the threads, the
// ledger and the profile, and into a recording in memory.
#include "host/import/import.h"

#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int fd = memfd_create("trace", MFD_CLOEXEC);
    g_assert_cmpint(pwrite(fd, data, size, 0), ==, size);
    g_autoptr(GError) error = NULL;
    g_autoptr(Writer) writer = writer_new(NULL, NULL, &error);
    g_assert_no_error(error);
    bool is_imported = import_trace(fd, "input", &(ImportSettings){ 0 }, writer, &error);
    g_assert_cmpint(is_imported, ==, !error);
    if (is_imported) {
        writer_close(writer, &error);
        g_assert_no_error(error);
    }
    return 0;
}
