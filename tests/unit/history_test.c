// Runs of `serve` in made-up time, read as one recording. tests/cli/test_history.py has the rest.
#include "host/analysis/incident_list.h"
#include "host/analysis/views.h"
#include "host/recording/serve_folder.h"
#include "tests/fixtures/scratch.h"
#include "tests/fixtures/stage.h"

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

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/history/two runs", test_two_runs_keep_their_totals_and_names);
    return g_test_run();
}
