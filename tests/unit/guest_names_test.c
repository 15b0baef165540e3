#include "host/recording/recording.h"
#include "host/resolve/guest_names.h"
#include "tests/fixtures/scratch.h"

enum {
    TENANT = 2,
    PATIENCE_ROUNDS = 6000,
    ROUND_US = 20 * 1000
};

static const GuestAddress address = { 0xffffffff9a001010, .is_kernel = true };

// The id comes last: a guest is not reachable before its symbols are there.
static void boot(Scratch *scratch, int number, const char *function)
{
    g_autofree char *id = g_strdup_printf("%08d-0000-4000-8000-000000000000\n", number);
    g_autofree char *table = g_strdup_printf(
        "ffffffff9a000000 T _text\nffffffff9a001000 T %s\nffffffff9a002000 T _etext\n", function);
    scratch_write(scratch, "root/proc/kallsyms", table, -1);
    scratch_write(scratch, "root/proc/sys/kernel/random/boot_id", id, -1);
}

static char *read_function(Writer *writer, RowId frame)
{
    g_assert_true(writer_sync(writer, NULL));
    g_autoptr(Recording) recording = recording_open(writer_location(writer), NULL);
    g_assert_nonnull(recording);
    g_autoptr(sqlite3_stmt) row =
        recording_query(recording, "SELECT function FROM frame WHERE id = :id",
                        FIELDS(field_id("id", frame)), NULL);
    g_assert_true(recording_next(recording, row, NULL));
    return g_strdup((const char *)sqlite3_column_text(row, 0));
}

// Samples the address until its frame has that name.
static RowId await_name(GuestNames *names, Writer *writer, const char *expected)
{
    for (int round = 0; round < PATIENCE_ROUNDS; round++) {
        guest_names_tick(names);
        RowId frame = guest_names_frame(names, TENANT, &address);
        g_autofree char *function = read_function(writer, frame);
        if (g_strcmp0(function, expected) == 0)
            return frame;
        g_usleep(ROUND_US);
    }
    g_assert_not_reached();
}

static void ignore_root(RowId tenant G_GNUC_UNUSED, GuestRoot *root G_GNUC_UNUSED,
                        void *data G_GNUC_UNUSED)
{
}

static void test_an_endless_run_names_each_boot_as_it_goes(void)
{
    g_autoptr(Scratch) scratch = scratch_new();
    boot(scratch, 1, "before");
    g_auto(GuestOptions) options = { 0 };
    g_autofree char *option = g_strconcat("web=", scratch_path(scratch, "root"), NULL);
    g_assert_true(guest_paths_add(&options.roots, option, NULL));
    g_autofree char *moved_to = NULL;
    g_autoptr(Writer) writer = writer_new(scratch_path(scratch, "data"), &moved_to, NULL);
    g_autoptr(GuestNames) names =
        guest_names_new(writer, &(GuestNamesSettings){ &options, .is_live = true,
                                                       .is_endless = true, .watch = ignore_root });
    guest_names_identify(names, TENANT, &(GuestIdentity){ .name = "web" });

    RowId first = await_name(names, writer, "before");
    boot(scratch, 2, "after");
    g_assert_cmpint(await_name(names, writer, "after"), !=, first);
    g_autofree char *kept = read_function(writer, first);
    g_assert_cmpstr(kept, ==, "before");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/guest_names/an_endless_run_names_each_boot_as_it_goes",
                    test_an_endless_run_names_each_boot_as_it_goes);
    return g_test_run();
}
