#include "base/clock.h"
#include "host/resolve/resolver.h"
#include "symbols/symbolizer.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    TENANT = 2,
    WARNINGS_IN_AN_EPOCH = 20,
    FILE_BYTES = 4096,
};

static atomic_int warnings;

static void count_warning(const char *text)
{
    warnings += strstr(text, "its build id is not") != NULL;
}

// Samples this very program, in a mapping that claims some other build id.
static void sample_wrong_file(Resolver *resolver, int number)
{
    g_autofree char *path = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *build_id = g_strdup_printf("%08x", number);
    struct stat file;
    g_assert_no_errno(stat(path, &file));
    uint64_t address = (uint64_t)number * FILE_BYTES;
    resolver_map(resolver, &(MapRecord){ getpid(), clock_now_ns(CLOCK_MONOTONIC), address,
                                         FILE_BYTES, 0, path, file.st_dev, file.st_ino, build_id });
    resolver_host_stack(resolver, &(HostStack){ TENANT, getpid(), .user = { &address, 1 } });
}

static void test_warns_of_files_again_in_a_new_epoch(void)
{
    g_autoptr(Writer) writer = writer_new(NULL, NULL, NULL);
    writer_on_warning(writer, count_warning);
    g_autoptr(Resolver) resolver = resolver_new(writer, NULL);
    for (int number = 1; number <= WARNINGS_IN_AN_EPOCH; number++)
        sample_wrong_file(resolver, number);
    resolver_tick(resolver);
    for (int tries = 0; warnings < WARNINGS_IN_AN_EPOCH; tries++) {
        g_assert_cmpint(tries, <, 6000);
        g_usleep(20 * G_TIME_SPAN_MILLISECOND);
    }

    g_assert_true(writer_commit(writer, NS_PER_S, true, NULL));
    writer_cut(writer, true);
    for (int number = 101; number <= 100 + 2 * WARNINGS_IN_AN_EPOCH; number++)
        sample_wrong_file(resolver, number);
    resolver_finish(resolver);
    g_assert_cmpint(warnings - WARNINGS_IN_AN_EPOCH, ==, WARNINGS_IN_AN_EPOCH);
}

static void test_refuses_a_file_whose_holes_would_take_memory(void)
{
    g_autofree char *program = NULL;
    size_t size;
    g_assert_true(g_file_get_contents("/usr/bin/true", &program, &size, NULL));
    ElfFile file = { memfd_create("sparse", MFD_CLOEXEC), "/sparse" };
    g_assert_cmpint(write(file.fd, program, size), ==, (ssize_t)size);
    g_autoptr(Symbolizer) symbolizer = symbolizer_new(NULL);
    g_assert_no_errno(ftruncate(file.fd, 256 << 20));
    g_assert_true(symbolizer_check(symbolizer, &file));

    g_assert_no_errno(ftruncate(file.fd, 1 << 30));
    g_autoptr(GError) error = NULL;
    g_assert_null(symbolizer_name(symbolizer, &file, &(uint64_t){ 0 }, 1, &error));
    g_assert_nonnull(strstr(error->message, "256 MiB of holes"));
    close(file.fd);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/resolver/warns-of-files-again-in-a-new-epoch",
                    test_warns_of_files_again_in_a_new_epoch);
    g_test_add_func("/resolver/refuses-a-file-whose-holes-would-take-memory",
                    test_refuses_a_file_whose_holes_would_take_memory);
    return g_test_run();
}
