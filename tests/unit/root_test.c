#include "mapping/root.h"
#include "tests/fixtures/scratch.h"

#include <sys/stat.h>
#include <unistd.h>

static void assert_refused(const Root *root, const char *path, size_t max_size, const char *cause)
{
    g_autoptr(GError) error = NULL;
    g_assert_null(root_read(root, path, max_size, NULL, &error));
    g_assert_true(g_str_has_prefix(error->message, path));
    g_assert_nonnull(strstr(error->message, cause));
}

static void test_links_and_dots_stay_inside(void)
{
    g_autoptr(Scratch) scratch = scratch_new();
    const char *outside = scratch_write(scratch, "etc/shadow", "host's", -1);
    scratch_write(scratch, "root/etc/shadow", "tenant's", -1);
    g_assert_no_errno(symlink("/etc/shadow", scratch_path(scratch, "root/absolute")));
    g_assert_no_errno(symlink("../etc/shadow", scratch_path(scratch, "root/relative")));
    g_assert_no_errno(symlink(outside, scratch_path(scratch, "root/out")));
    g_autoptr(Root) root = root_new(scratch_path(scratch, "root"), NULL);

    static const char *const paths[] = { "absolute", "/relative", "../../etc/shadow" };
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
        g_autofree char *text = root_read(root, paths[i], 100, NULL, NULL);
        g_assert_cmpstr(text, ==, "tenant's");
    }
    assert_refused(root, "out", 100, "No such file");
}

static void test_only_regular_files_within_the_limit_are_read(void)
{
    g_autoptr(Scratch) scratch = scratch_new();
    g_assert_no_errno(mkfifo(scratch_path(scratch, "fifo"), 0600));
    scratch_write(scratch, "five", "12345", -1);
    g_autoptr(Root) root = root_new(scratch_path(scratch, "."), NULL);
    assert_refused(root, "fifo", 100, "not a regular file");
    assert_refused(root, "five", 4, "limit of 4 bytes");
    size_t size = 0;
    g_autofree char *text = root_read(root, "five", 5, &size, NULL);
    g_assert_cmpmem(text, size, "12345", 5);
}

static void test_file_that_claims_no_size_is_read_and_bounded(void)
{
    g_autoptr(Root) root = root_new("/proc/self", NULL);
    g_autofree char *text = root_read(root, "status", 1 << 20, NULL, NULL);
    g_assert_nonnull(strstr(text, "\nTgid:"));
    assert_refused(root, "status", 10, "limit");
}

static void test_process_root_refuses_devices_and_kernel_files(void)
{
    g_autoptr(Root) root = root_new_for_process(getpid());
    assert_refused(root, "dev/zero", 100, "not a regular file");
    assert_refused(root, "proc/version", 1000, "not a regular file");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/root/links-and-dots-stay-inside", test_links_and_dots_stay_inside);
    g_test_add_func("/root/only-regular-files-within-the-limit-are-read",
                    test_only_regular_files_within_the_limit_are_read);
    g_test_add_func("/root/file-that-claims-no-size-is-read-and-bounded",
                    test_file_that_claims_no_size_is_read_and_bounded);
    g_test_add_func("/root/process-root-refuses-devices-and-kernel-files",
                    test_process_root_refuses_devices_and_kernel_files);
    return g_test_run();
}
