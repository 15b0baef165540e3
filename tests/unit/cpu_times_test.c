#include "host/collect/cpu_times.h"
#include "host/recording/recording.h"
#include "tests/fixtures/scratch.h"

static char *select_text(Recording *recording, const char *sql)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(sqlite3_stmt) query = recording_query(recording, sql, NULL, 0, &error);
    g_assert_no_error(error);
    g_assert_cmpint(sqlite3_step(query), ==, SQLITE_ROW);
    return g_strdup((const char *)sqlite3_column_text(query, 0));
}

// In each second, each CPU is idle for 300 ms, 100 of them waiting for I/O.
static void record_second(CpuTimes *times, Writer *writer, int second, int offline_cpu)
{
    static const int cpus[] = { 0, 1, 2, 5, 8, 9 };
    g_autoptr(GString) text = g_string_new("cpu  1 2 3 4 5 6 7 8 9 0\n");
    for (size_t i = 0; i < G_N_ELEMENTS(cpus); i++) {
        if (cpus[i] != offline_cpu)
            g_string_append_printf(text, "cpu%d %d 0 0 %d %d 0 0 0 0 0\n", cpus[i], second * 70,
                                   second * 20, second * 10);
    }
    cpu_times_update(times, g_string_append(text, "intr 5 0 0\n")->str, NS_PER_S);
    if (second > 0)
        g_assert_true(writer_commit(writer, second * NS_PER_S, true, NULL));
}

static void test_cpu_that_goes_offline_is_told_of_and_the_rest_go_on(void)
{
    g_autoptr(Scratch) scratch = scratch_new();
    scratch_write(scratch, "cpu8/topology/core_id", "3\n", -1);
    scratch_write(scratch, "cpu8/node1", "", -1);
    g_autofree char *moved_to = NULL;
    g_autoptr(Writer) writer = writer_new(scratch_path(scratch, "data"), &moved_to, NULL);
    g_autoptr(CpuTimes) times = cpu_times_new(writer, scratch_path(scratch, "."));
    for (int second = 0; second <= 3; second++)
        record_second(times, writer, second, second < 2 ? -1 : 5);
    g_assert_true(writer_close(writer, NULL));

    g_autoptr(Recording) recording = recording_open(scratch_path(scratch, "data"), NULL);
    g_autofree char *idle =
        select_text(recording, "SELECT group_concat(cpu || '=' || (idle_ns / 1000000), ' ')"
                               " FROM (SELECT * FROM cpu_time ORDER BY cpu)");
    g_assert_cmpstr(idle, ==, "0=900 1=900 2=900 5=300 8=900 9=900");
    g_autofree char *place =
        select_text(recording, "SELECT count(*) || ' ' || max(core) || ' ' || max(node) FROM cpu");
    g_assert_cmpstr(place, ==, "6 3 1");
    g_autofree char *warnings = select_text(recording, "SELECT group_concat(text) FROM warning");
    g_assert_cmpstr(warnings, ==, "CPU 5 went offline during the recording");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/cpu_times/cpu-that-goes-offline-is-told-of-and-the-rest-go-on",
                    test_cpu_that_goes_offline_is_told_of_and_the_rest_go_on);
    return g_test_run();
}
