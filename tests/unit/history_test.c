// Runs of `serve` in made-up time, read as one recording. tests/cli/test_history.py has the rest.
#include "host/analysis/incident_list.h"
#include "host/analysis/views.h"
#include "host/output/serve/history.h"
#include "host/recording/serve_folder.h"
#include "host/recording/writer.h"
#include "tests/fixtures/scratch.h"
#include "tests/fixtures/stage.h"

#include <sys/stat.h>

#define HOUR_NS (3600 * NS_PER_S)

// The cap holds only a few of its minutes, so it is thinned more than once.
static char *script_run(int day)
{
    GString *script = g_string_new(NULL);
    g_string_printf(script,
                    "serve 4\nlooks off\nmeta started_ns=%ds\n"
                    "tenant id=%d name=web key=web kind=container\n"
                    "frame id=900001 function=day_%d\nstack id=900002 frame=900001\n"
                    "incident id=1 start_ns=70s end_ns=72s code=stall tenant=%d\n",
                    86400 * day, day, day, day);
    for (int cpu = 0; cpu < 2000; cpu++)
        g_string_append_printf(script, "placement tenant=%d cpu=%d run_ns=1s wait_ns=1s\n", day,
                               cpu);
    g_string_append_printf(script,
                           "usage tenant=%d role=task cpu_ns=1s\n"
                           "sample tenant=%d space=host-user stack=900002 count=1\n"
                           "seconds %d 10\n",
                           day, day, day == 1 ? 2400 : 60);
    return g_string_free(script, false);
}

static void test_two_runs_keep_their_totals_and_names(void)
{
    g_autoptr(Scratch) scratch = scratch_new();
    const char *folder = scratch_path(scratch, "folder");
    for (int day = 1; day <= 2; day++) {
        g_autofree char *script = script_run(day);
        stage_recording(folder, script);
    }
    g_autoptr(Recording) recording = serve_folder_open(folder, NULL);
    g_autoptr(Analysis) analysis = analysis_new(recording, NULL, NULL);
    g_autoptr(Table) tenants = view_table(analysis, "tenants", NULL);
    g_assert_cmpuint(table_length(tenants), ==, 1);
    g_assert_cmpint(table_figure(tenants, 0, "cpu_ns"), ==, 2460 * NS_PER_S);
    g_assert_cmpint(table_duration(tenants), ==, 2460 * NS_PER_S);

    g_autoptr(Table) functions = view_table(analysis, "functions", NULL);
    g_assert_cmpstr(table_text(functions, 0, "function"), ==, "day_1");
    g_assert_cmpint(table_figure(functions, 0, "self_samples"), ==, 2400);
    g_assert_cmpstr(table_text(functions, 1, "function"), ==, "day_2");

    g_autoptr(Table) incidents = incident_list(analysis, NULL);
    g_assert_cmpint(table_figure(incidents, 0, "start_ns"), ==, 70 * NS_PER_S);
    g_assert_true(
        analysis_has_row(analysis, "SELECT 1 FROM interval WHERE end_ns - start_ns > 60e9"));
    g_assert_true(analysis_has_row(
        analysis, "SELECT 1 FROM interval WHERE start_ns = 70e9 AND end_ns = 80e9"));
    g_assert_true(analysis_has_row(analysis, "SELECT 1 WHERE (SELECT count(*) FROM stack) = 2"));
}

// Gives a recording of a tenant that runs for half of each interval.
static Recording *record(const char *path, int64_t interval_ns, int64_t length_ns)
{
    g_autofree char *moved_to = NULL;
    g_autoptr(Writer) writer = writer_new(path, &moved_to, NULL);
    writer_set_meta(writer, field_figure("started_ns", 24 * HOUR_NS));
    writer_put(writer, "tenant", field_id("id", 1), field_text("key", "web"));
    for (int64_t end_ns = interval_ns; end_ns <= length_ns; end_ns += interval_ns) {
        writer_add(writer, &(UsageRow){ 1, writer_name(writer, "task"), interval_ns / 2 });
        g_assert_true(writer_commit(writer, end_ns, true, NULL));
    }
    g_assert_true(writer_close(writer, NULL));
    return recording_open(path, NULL);
}

static void test_a_full_history_drops_its_oldest_steps_and_no_others(void)
{
    const int64_t max_bytes = 1 << 19, end_ns = 120 * HOUR_NS;
    g_autoptr(Scratch) scratch = scratch_new();
    g_autoptr(Recording) source = record(scratch_path(scratch, "source"), HOUR_NS, end_ns);
    const char *folder = scratch_path(scratch, "folder");
    g_autoptr(History) history = history_new(folder, max_bytes);
    for (int64_t time_ns = 6 * HOUR_NS; time_ns <= end_ns; time_ns += 6 * HOUR_NS)
        g_assert_true(history_keep(history, source, (Span){ 0, time_ns }, NULL));

    int64_t bytes = 0;
    g_autoptr(GDir) listing = g_dir_open(scratch_path(scratch, "folder/" HISTORY_FOLDER), 0, NULL);
    for (const char *name; (name = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(folder, HISTORY_FOLDER, name, NULL);
        struct stat status;
        g_assert_no_errno(stat(path, &status));
        bytes += status.st_size;
    }
    g_assert_cmpint(bytes, <=, max_bytes);

    g_autoptr(Recording) kept = serve_folder_open(folder, NULL);
    Span extent = recording_extent(kept);
    g_assert_cmpint(extent.start_ns, >, 0);
    g_assert_cmpint(extent.end_ns, ==, end_ns);
    g_autoptr(Recording) live = record(scratch_path(scratch, "live"), NS_PER_S, NS_PER_S);
    Reach reach;
    g_assert_true(history_reach(history, live, &reach, NULL));
    g_assert_cmpint(reach.length_ns, ==, span_length_ns(extent));
    g_autoptr(Analysis) analysis = analysis_new(kept, NULL, NULL);
    g_autoptr(Table) tenants = view_table(analysis, "tenants", NULL);
    g_assert_cmpint(table_figure(tenants, 0, "cpu_ns"), ==, span_length_ns(extent) / 2);
    g_assert_true(
        analysis_has_row(analysis, "SELECT 1 FROM interval WHERE end_ns - start_ns = 6 * 3600e9"));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/history/two runs", test_two_runs_keep_their_totals_and_names);
    g_test_add_func("/history/full", test_a_full_history_drops_its_oldest_steps_and_no_others);
    return g_test_run();
}
