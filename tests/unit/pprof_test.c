#include "host/output/export/pprof.h"
#include "tests/fixtures/scratch.h"
#include "tests/fixtures/stage.h"

#include <glib/gstdio.h>
#include <zlib.h>

enum {
    RARE_STACKS = 2000,
    ROOM = 1 << 20
};

// What `go tool pprof` says of it.
static char *pprof(const char *option, const char *path)
{
    char *out;
    const char *argv[] = { "go", "tool", "pprof", option, path, NULL };
    g_assert_true(g_spawn_sync(NULL, (char **)argv, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, &out,
                               NULL, NULL, NULL));
    return out;
}

static void stage_rare_stacks(const char *path)
{
    g_autoptr(GString) script = g_string_new("tenant id=2 name=many key=many kind=container\n"
                                             "tenant id=3 name=tiny key=tiny kind=container\n"
                                             "sample tenant=2 stack=1 count=5000\n"
                                             "sample tenant=3 stack=2 count=1\n"
                                             "sample tenant=3 stack=3 count=2\n");
    for (int id = 1; id <= RARE_STACKS; id++)
        g_string_append_printf(script,
                               "frame id=%d space=host-user function=f%d\n"
                               "stack id=%d frame=%d\nsample tenant=2 stack=%d count=1\n",
                               id, id, id, id, id);
    stage_recording(path, g_string_append(script, "seconds 1\n")->str);
}

static void test_totals_are_kept(const void *data)
{
    const PprofLimits *limits = data;
    g_autoptr(Scratch) scratch = scratch_new();
    const char *staged = scratch_path(scratch, "a.data"), *path = scratch_path(scratch, "a.pb.gz");
    stage_rare_stacks(staged);
    g_autoptr(Recording) recording = recording_open(staged, NULL);
    g_autoptr(Analysis) analysis = analysis_new(recording, NULL, NULL);
    FILE *out = fopen(path, "w");
    g_assert_true(export_pprof_within(out, analysis, *limits, NULL));
    fclose(out);

    g_autofree char *unpacked = g_malloc(ROOM);
    gzFile in = gzopen(path, "r");
    g_assert_cmpuint(gzread(in, unpacked, ROOM), <=, limits->max_bytes);
    gzclose(in);
    g_autofree char *traces = pprof("-traces", path);
    g_auto(GStrv) samples = g_strsplit(traces, "tenant_key:", -1);
    g_assert_cmpuint(g_strv_length(samples) - 1, <=, limits->max_samples);
    g_assert_cmpuint(g_strv_length(samples) - 1, >, 30);
    g_assert_true(g_regex_match_simple(" 5001 +f1\n", traces, 0, 0));
    g_autofree char *tags = pprof("-tags", path);
    g_assert_true(g_regex_match_simple(" 7000(\\.0)? +\\(.*\\): many\n", tags, 0, 0));
    g_assert_true(g_regex_match_simple(" 3(\\.0)? +\\(.*\\): tiny\n", tags, 0, 0));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_data_func("/pprof/totals are kept in few samples", &(PprofLimits){ 100, ROOM },
                         test_totals_are_kept);
    g_test_add_data_func("/pprof/totals are kept in few bytes",
                         &(PprofLimits){ RARE_STACKS * 2, 8000 }, test_totals_are_kept);
    return g_test_run();
}
