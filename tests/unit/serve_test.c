// The rolling recording, the flight recorder, the page and the listener, with made-up time.
#include "host/analysis/views.h"
#include "host/output/serve/flight_trigger.h"
#include "host/output/serve/housekeeping.h"
#include "host/output/serve/listener.h"
#include "host/output/serve/peer.h"
#include "host/recording/thinning.h"
#include "tests/fixtures/scratch.h"

#include <arpa/inet.h>
#include <glib/gstdio.h>
#include <poll.h>
#include <unistd.h>
#include <utime.h>

enum {
    MAX_BYTES = 4 << 20,
    STEP_S = 10,
    WEB = 2,
    BATCH = 3,
    DB = 5000,
    CRON,
    OWN,
};

typedef struct {
    Scratch *scratch;
    const char *folder;
    Writer *writer;
    Housekeeping housekeeping;
    int64_t now_ns;
    int bystanders; // tenants that only add to the blocks
    RowId stack;    // the last that was made, which serves for
    int64_t epoch;  // this epoch
    int stack_count;
} Flight;

static GPtrArray *saved_paths;

static void note_save(const char *path)
{
    if (!g_ptr_array_find_with_equal_func(saved_paths, path, g_str_equal, NULL))
        g_ptr_array_add(saved_paths, g_strdup(path));
}

static void fail(const char *text)
{
    g_error("%s", text);
}

// A scrape asks for a reading if the last step took over a second, and then does without.
static void hurry(G_GNUC_UNUSED void *data)
{
}

static void add_container(Flight *flight, RowId id, const char *name, const char *runtime)
{
    writer_put(flight->writer, "tenant", field_id("id", id), field_text("name", name),
               field_text("key", name), field_text("kind", "container"),
               field_text("runtime", runtime));
}

static void take_off(Flight *flight, G_GNUC_UNUSED const void *data)
{
    RollingLimits limits = flight_folder_limits(MAX_BYTES);
    saved_paths = g_ptr_array_new_with_free_func(g_free);
    flight->scratch = scratch_new();
    flight->folder = scratch_path(flight->scratch, "flight");
    flight->writer = flight_folder_open(flight->folder, NULL, NULL);
    Rolling *rolling = rolling_new(flight->writer, &limits);
    LiveRecording *live = live_recording_new(writer_location(flight->writer), hurry, NULL);
    flight->housekeeping =
        (Housekeeping){ live, rolling, metrics_page_new(live, STEP_S * NS_PER_S),
                        flight_recorder_new(flight->folder, MAX_BYTES, rolling, note_save), fail };
    add_container(flight, WEB, "web", NULL);
    add_container(flight, BATCH, "batch", NULL);
    add_container(flight, DB, "db", NULL);
    add_container(flight, CRON, "cron", NULL);
    add_container(flight, OWN, "virtprof", "virtprof");
}

static void land(Flight *flight, G_GNUC_UNUSED const void *data)
{
    housekeeping_clear(&flight->housekeeping);
    writer_free(flight->writer);
    scratch_free(flight->scratch);
    g_ptr_array_unref(saved_paths);
}

static void add_stack(Flight *flight, size_t name_bytes)
{
    Writer *writer = flight->writer;
    g_autofree char *function = g_strnfill(name_bytes, 'f');
    RowId frame = writer_new_id(writer);
    flight->stack = writer_new_id(writer);
    flight->epoch = writer_epoch(writer);
    flight->stack_count++;
    writer_put(writer, "frame", field_id("id", frame), field_text("function", function),
               field_text("space", "host-user"));
    writer_put(writer, "stack", field_id("id", flight->stack), field_id("frame", frame));
}

// Each step has one sample, in new code whose name takes up NAME_BYTES, or with 0 in the same code.
static void add_sample(Flight *flight, size_t name_bytes)
{
    Writer *writer = flight->writer;
    if (name_bytes || !flight->stack || flight->epoch != writer_epoch(writer))
        add_stack(flight, name_bytes ?: 8);
    writer_add(writer, &(SampleRow){ BATCH, .space = writer_name(writer, "host-user"),
                                     .stack = flight->stack, .count = 1 });
}

static void end_step(Flight *flight)
{
    flight->now_ns += STEP_S * NS_PER_S;
    g_assert_true(writer_commit(flight->writer, flight->now_ns, true, NULL) &&
                  writer_sync(flight->writer, NULL));
    g_assert_true(rolling_advance(flight->housekeeping.rolling, flight->now_ns, NULL));
    live_recording_advance(flight->housekeeping.live, flight->now_ns, flight->now_ns);
    housekeeping_run(&flight->housekeeping);
}

static void fly(Flight *flight, int seconds, int wait_percent, size_t name_bytes)
{
    Writer *writer = flight->writer;
    NameId task = writer_name(writer, "task");
    Figure wait_ns = STEP_S * NS_PER_S / 100 * wait_percent;
    for (int step = 0; step < seconds / STEP_S; step++) {
        writer_add(writer, &(UsageRow){ WEB, task, STEP_S * NS_PER_S - wait_ns, wait_ns });
        writer_add(writer, &(UsageRow){ BATCH, task, wait_ns });
        writer_add(writer,
                   &(BlameRow){ WEB, task, writer_name(writer, "neighbour"), BATCH, wait_ns });
        for (int i = 1; i <= flight->bystanders; i++)
            writer_add(writer, &(UsageRow){ BATCH + i, task, 1000000 });
        add_sample(flight, name_bytes);
        end_step(flight);
    }
}

// Checks too that every sample still has its name.
static Span extent_of(const char *path)
{
    g_autoptr(Recording) recording = recording_open(path, NULL);
    g_autoptr(Analysis) analysis = analysis_new(recording, NULL, NULL);
    g_autoptr(Table) functions = view_table(analysis, "functions", NULL);
    Span extent = recording_extent(recording);
    g_assert_cmpuint(table_length(functions), ==, 1);
    g_assert_cmpint(table_text(functions, 0, "function")[0], ==, 'f');
    g_assert_cmpint(table_figure(functions, 0, "self_samples") * STEP_S * NS_PER_S, ==,
                    extent.end_ns - extent.start_ns);
    return extent;
}

static void test_the_past_makes_room(Flight *flight, G_GNUC_UNUSED const void *data)
{
    const char *live = writer_location(flight->writer);
    fly(flight, 600, 0, 30000); // over three times its share
    GStatBuf status;
    g_assert_cmpint(g_stat(live, &status), ==, 0);
    g_assert_cmpint(status.st_size, <=, MAX_BYTES / 8);
    Span extent = extent_of(live);
    g_assert_cmpint(extent.end_ns, ==, 600 * NS_PER_S);
    g_assert_cmpint(extent.start_ns, <=, 550 * NS_PER_S);
    g_assert_cmpuint(saved_paths->len, ==, 0);
}

static void test_names_outlast_the_past(Flight *flight, G_GNUC_UNUSED const void *data)
{
    const char *live = writer_location(flight->writer);
    flight->bystanders = 1000;
    fly(flight, 1800, 0, 0); // over three times its share
    GStatBuf status;
    g_assert_cmpint(g_stat(live, &status), ==, 0);
    g_assert_cmpint(status.st_size, <=, MAX_BYTES / 8);
    g_assert_cmpint(extent_of(live).start_ns, >, 0);
    g_assert_cmpint(flight->stack_count, ==, 1);
}

// The writer leaves a long journal behind by moving to a copy, which is meant for slow readers.
static void test_dropping_an_epoch_keeps_the_file(Flight *flight, G_GNUC_UNUSED const void *data)
{
    enum {
        STEPS = 300,
        STACKS_PER_STEP = 200,
        LARGE_ID = 1 << 24
    };
    const char *live = writer_location(flight->writer);
    flight->bystanders = 300;
    for (int i = 0; i < LARGE_ID; i++)
        writer_new_id(flight->writer);
    GStatBuf first, now;
    g_assert_cmpint(g_stat(live, &first), ==, 0);
    for (int step = 0; step < STEPS; step++) {
        for (int i = 0; i < STACKS_PER_STEP; i++)
            writer_put(flight->writer, "stack", field_id("id", writer_new_id(flight->writer)),
                       field_id("caller", LARGE_ID), field_id("frame", LARGE_ID));
        fly(flight, STEP_S, 0, 0);
        g_assert_cmpint(g_stat(live, &now), ==, 0);
        g_assert_cmpuint(now.st_ino, ==, first.st_ino);
    }
    g_assert_cmpint(extent_of(live).start_ns, >, STEPS / 2 * STEP_S * NS_PER_S);
}

static void test_a_burst_is_saved_once(Flight *flight, G_GNUC_UNUSED const void *data)
{
    fly(flight, 200, 0, 8);
    fly(flight, 60, 90, 8);
    fly(flight, 400, 0, 8);
    fly(flight, 60, 90, 8);
    g_assert_cmpuint(saved_paths->len, ==, 1);
    // It is seen within one or two looks, each at most 30 s after the last.
    Span extent = extent_of(saved_paths->pdata[0]);
    g_assert_cmpint(extent.start_ns / NS_PER_S, >=, 100);
    g_assert_cmpint(extent.start_ns / NS_PER_S, <=, 160);
    g_assert_cmpint(extent.end_ns / NS_PER_S, >=, 270);
    g_assert_cmpint(extent.end_ns / NS_PER_S, <=, 310);
}

// Adds a stall that begins a second into the next step.
static void add_stall(Flight *flight, RowId victim, RowId culprit, int duration_ms)
{
    Writer *writer = flight->writer;
    NameId task = writer_name(writer, "task"), cause = writer_name(writer, "neighbour");
    Figure duration_ns = duration_ms * (NS_PER_S / 1000);
    writer_add(writer, &(UsageRow){ victim, task, STEP_S * NS_PER_S - duration_ns, duration_ns });
    writer_add(writer, &(WaitRow){ victim, task, 1, 1, duration_ns });
    writer_add(writer, &(BlameRow){ victim, task, cause, culprit, duration_ns });
    writer_add(writer,
               &(StallRow){ victim, .host_tid = victim, .began_ns = flight->now_ns + NS_PER_S,
                            .role = task, .cause = cause, .culprit = culprit,
                            .part_ns = duration_ns, .ends = 1, .duration_ns = duration_ns });
}

// The notes of the saved files, a line each.
static char *read_notes(void)
{
    GString *notes = g_string_new(NULL);
    for (unsigned i = 0; i < saved_paths->len; i++) {
        g_autoptr(Recording) recording = recording_open(saved_paths->pdata[i], NULL);
        g_autofree char *note = recording_meta_text(recording, "note");
        g_string_append_printf(notes, "%s\n", note);
    }
    return g_string_free(notes, false);
}

static void assert_notes(const char *pattern)
{
    g_autofree char *notes = read_notes();
    if (!g_regex_match_simple(pattern, notes, 0, 0))
        g_error("%s does not match:\n%s", pattern, notes);
}

static void test_one_stall_is_saved_once(Flight *flight, G_GNUC_UNUSED const void *data)
{
    writer_set_meta(flight->writer, field_figure("started_ns", 1740834000 * NS_PER_S));
    fly(flight, 100, 0, 0);
    add_stall(flight, DB, CRON, 90);
    fly(flight, 100, 0, 0);
    g_assert_cmpuint(saved_paths->len, ==, 0);
    add_stall(flight, DB, CRON, 200);
    fly(flight, 200, 0, 0);
    g_assert_cmpuint(saved_paths->len, ==, 1);
    g_assert_true(g_str_has_suffix(saved_paths->pdata[0], "/20250301T130321Z-stall.data"));
    assert_notes(
        "^[^\n]*db [^\n]*culprit cron; seen with --from (180|190|200).00 --to 2[123]0.00.\n$");
    Span extent = extent_of(saved_paths->pdata[0]);
    g_assert_cmpint(extent.start_ns / NS_PER_S, <=, 140);
    g_assert_cmpint(extent.end_ns / NS_PER_S, >=, 270);
}

static void test_an_incident_of_another_kind_has_its_own_file(Flight *flight,
                                                              G_GNUC_UNUSED const void *data)
{
    fly(flight, 30, 90, 0);
    add_stall(flight, DB, CRON, 200);
    fly(flight, 30, 90, 0);
    g_assert_cmpuint(saved_paths->len, ==, 2);
    assert_notes("^[^\n]*web [^\n]*\n[^\n]*db [^\n]*culprit cron[^\n]*\n$");
}

static void test_an_incident_of_the_same_kind_draws_the_file_out(Flight *flight,
                                                                 G_GNUC_UNUSED const void *data)
{
    add_stall(flight, DB, CRON, 200);
    fly(flight, 30, 0, 0);
    add_stall(flight, DB, BATCH, 200);
    add_stall(flight, CRON, BATCH, 150);
    fly(flight, 200, 0, 0);
    g_assert_cmpuint(saved_paths->len, ==, 1);
    assert_notes("culprit cron.* Also: [^;]* db [^;]*worst of 2 like it. .culprit batch;[^;]*$");
    g_assert_cmpint(extent_of(saved_paths->pdata[0]).end_ns / NS_PER_S, >=, 100);
}

static void test_stalls_that_keep_coming_are_saved_if_they_differ(Flight *flight,
                                                                  G_GNUC_UNUSED const void *data)
{
    static const struct {
        RowId culprit;
        int duration_ms;
        unsigned files;
    } stalls[] = {
        { CRON, 200, 1 }, { CRON, 200, 2 },  { CRON, 200, 3 }, { CRON, 200, 4 },
        { CRON, 390, 4 }, { BATCH, 200, 5 }, { CRON, 400, 6 }, { CRON, 400, 6 },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(stalls); i++) {
        add_stall(flight, DB, stalls[i].culprit, stalls[i].duration_ms);
        fly(flight, 120, 0, 0);
        g_assert_cmpuint(saved_paths->len, ==, stalls[i].files);
    }
}

// Whether a fault of web's, in the step from START_S on, is to be saved.
static bool is_news(FlightTrigger *trigger, Recording *recording, int start_s, const char *culprit)
{
    Span step = { start_s * NS_PER_S, (start_s + STEP_S) * NS_PER_S };
    g_assert_true(recording_set_window(recording, step, NULL));
    g_autoptr(Table) incidents = table_new(
        "findings", COLUMNS("code", "tenant_key", "culprit", "culprit_key", "start_ns", "end_ns"));
    table_add_text(incidents, "noisy-neighbour");
    table_add_text(incidents, "web");
    table_add_text(incidents, culprit);
    table_add_text(incidents, culprit);
    table_add_figure(incidents, step.start_ns);
    table_add_figure(incidents, step.end_ns);
    g_autoptr(Table) news = flight_trigger_take_news(trigger, recording, incidents);
    return table_length(news) > 0;
}

static void test_an_incident_that_loses_its_culprit_is_the_same(Flight *flight,
                                                                G_GNUC_UNUSED const void *data)
{
    fly(flight, 60, 0, 0);
    g_autoptr(Recording) recording = recording_open(writer_location(flight->writer), NULL);
    FlightTrigger *trigger = flight_trigger_new();
    g_assert_true(is_news(trigger, recording, 0, "batch"));
    g_assert_false(is_news(trigger, recording, 10, NULL));
    g_assert_true(is_news(trigger, recording, 20, "cron"));
    g_assert_true(is_news(trigger, recording, 50, NULL));
    flight_trigger_free(trigger);
}

static void test_our_own_start_is_no_incident(Flight *flight, G_GNUC_UNUSED const void *data)
{
    add_stall(flight, DB, OWN, 200);
    fly(flight, 60, 0, 0);
    g_assert_cmpuint(saved_paths->len, ==, 0);
    add_stall(flight, DB, OWN, 200);
    fly(flight, 30, 0, 0);
    assert_notes("culprit virtprof");
}

static void test_the_last_moments_are_judged(Flight *flight, G_GNUC_UNUSED const void *data)
{
    fly(flight, STEP_S, 0, 0);
    add_stall(flight, DB, CRON, 200);
    g_assert_true(writer_commit(flight->writer, flight->now_ns += 2 * NS_PER_S, true, NULL) &&
                  writer_close(flight->writer, NULL));
    housekeeping_finish(&flight->housekeeping);
    assert_notes("culprit cron");
}

static void test_the_oldest_saved_go_first(Flight *flight, G_GNUC_UNUSED const void *data)
{
    g_autofree char *filler = g_strnfill(MAX_BYTES / 3, 'x');
    const char *older =
        scratch_write(flight->scratch, "flight/saved/20010101T000000Z-a.data", filler, -1);
    const char *newer =
        scratch_write(flight->scratch, "flight/saved/20020101T000000Z-a.data", filler, -1);
    const char *renamed = scratch_write(flight->scratch, "flight/saved/ticket-7.data", filler, -1);
    fly(flight, 10, 90, 8);
    g_assert_cmpuint(saved_paths->len, ==, 1);
    g_assert_false(g_file_test(older, G_FILE_TEST_EXISTS));
    g_assert_true(g_file_test(newer, G_FILE_TEST_EXISTS));
    g_assert_true(g_file_test(renamed, G_FILE_TEST_EXISTS));
}

static void test_an_incident_outlasts_the_live_recording(Flight *flight,
                                                         G_GNUC_UNUSED const void *data)
{
    fly(flight, 200, 0, 70000);
    fly(flight, 40, 90, 70000);
    fly(flight, 200, 0, 70000);
    Span live = extent_of(writer_location(flight->writer));
    g_assert_cmpint(live.end_ns - live.start_ns, <=, 60 * NS_PER_S);
    g_assert_cmpuint(saved_paths->len, ==, 1);
    Span saved = extent_of(saved_paths->pdata[0]);
    g_assert_cmpint(saved.start_ns / NS_PER_S, <=, 200);
    g_assert_cmpint(saved.end_ns / NS_PER_S, >=, 210);
}

static void test_readings_that_cannot_fit_are_warned_of(Flight *flight,
                                                        G_GNUC_UNUSED const void *data)
{
    fly(flight, 20, 0, MAX_BYTES / 3);
    g_autoptr(Recording) recording = recording_open(writer_location(flight->writer), NULL);
    g_assert_nonnull(strstr(recording_warnings(recording)->pdata[0], "--max-size"));
}

static void test_samples_are_thinned_to_keep_the_past(Flight *flight,
                                                      G_GNUC_UNUSED const void *data)
{
    enum {
        STEPS = 60,
        SAMPLES_PER_STEP = 20000
    };
    Writer *writer = flight->writer;
    int64_t reach_ns = flight_recorder_reach_ns(), total = 0;
    g_autoptr(Thinning) thinning = thinning_new(writer, MAX_BYTES / 8, reach_ns);
    g_random_set_seed(1);
    for (int step = 0; step < STEPS; step++) {
        int64_t kept = 0;
        for (int i = 0; i < SAMPLES_PER_STEP; i++) {
            int64_t time_ns = flight->now_ns + STEP_S * NS_PER_S / SAMPLES_PER_STEP * i;
            unsigned weight = thinning_weigh(thinning, time_ns);
            if (!weight)
                continue;
            add_stack(flight, 20);
            writer_add(writer, &(SampleRow){ BATCH, .stack = flight->stack, .count = weight });
            total += weight;
            kept++;
        }
        end_step(flight);
        thinning_settle(thinning, 0);
        g_assert_cmpint(kept, >, 10);
        g_assert_cmpint(writer_size(writer), <=, MAX_BYTES / 8);
        g_assert_cmpint(rolling_start_ns(flight->housekeeping.rolling), <=,
                        MAX(flight->now_ns - reach_ns, 0));
    }
    g_assert_cmpint(rolling_start_ns(flight->housekeeping.rolling), >, 0);
    g_assert_cmpfloat_with_epsilon((double)total / STEPS / SAMPLES_PER_STEP, 1, 0.05);
}

// Names are charged only after their samples were let in, and may come to more than all the room.
static void test_samples_survive_a_flood_of_names(Flight *flight, G_GNUC_UNUSED const void *data)
{
    enum {
        HZ = 20000,
        WINDOW_S = 5,
        REACH_S = 60
    };
    g_autoptr(Thinning) thinning = thinning_new(flight->writer, MAX_BYTES / 8, REACH_S * NS_PER_S);
    g_random_set_seed(1);
    add_stack(flight, MAX_BYTES / 4);
    unsigned weight = 0;
    for (int64_t time_ns = 0; time_ns < REACH_S * NS_PER_S;) {
        int64_t kept = 0, total = 0;
        for (int i = 0; i < HZ * WINDOW_S; i++, time_ns += NS_PER_S / HZ) {
            total += weight = thinning_weigh(thinning, time_ns);
            kept += weight > 0;
        }
        g_assert_cmpint(kept, >, 20 * WINDOW_S);
        g_assert_cmpfloat_with_epsilon((double)total / HZ / WINDOW_S, 1, 0.3);
    }
    g_assert_cmpuint(weight, ==, 1);
}

// Keeps a run of about BYTES that was last written at second END_S of 1970.
static void end_run(Flight *flight, int end_s, int seconds, size_t bytes)
{
    const char *path = scratch_path(flight->scratch, "flight/live.data.1");
    g_autofree char *note = g_strnfill(bytes, 'x');
    Writer *writer = writer_new(path, NULL, NULL);
    writer_set_meta(writer, field_text("note", note));
    g_assert_true(writer_commit(writer, seconds * NS_PER_S, true, NULL) &&
                  writer_close(writer, NULL));
    writer_free(writer);
    g_assert_no_errno(g_utime(path, &(struct utimbuf){ end_s, end_s }));
    g_autoptr(History) history = history_new(flight->folder, MAX_BYTES);
    g_assert_true(flight_folder_keep_run(flight->folder, path, NULL) &&
                  flight_folder_trim_runs(flight->folder, 4 * MAX_BYTES, history, NULL));
}

// A mark for each of the first runs, in order: whether it is still there.
static void assert_runs(Flight *flight, const char *marks)
{
    for (int end_s = 0; marks[end_s]; end_s++) {
        g_autofree char *path =
            g_strdup_printf("%s/previous-19700101T0000%02d.000Z.data", flight->folder, end_s);
        g_assert_cmpint(g_file_test(path, G_FILE_TEST_EXISTS) ? '+' : '-', ==, marks[end_s]);
    }
}

static void test_brief_runs_go_first_and_then_the_oldest(Flight *flight,
                                                         G_GNUC_UNUSED const void *data)
{
    for (int run = 0; run < 12; run++)
        end_run(flight, run, run < 8 ? 3600 : run == 8 ? 60 : 1, run < 8 ? 50000 : 0);
    assert_runs(flight, "-++++++++--");
}

// There is room for one full run and a few small ones.
static void test_restarts_keep_the_last_full_run(Flight *flight, G_GNUC_UNUSED const void *data)
{
    end_run(flight, 0, 3600, MAX_BYTES / 2);
    end_run(flight, 1, 3600, MAX_BYTES / 2 - 100000);
    end_run(flight, 2, 3600, MAX_BYTES / 2 - 200000);
    for (int run = 3; run < 15; run++)
        end_run(flight, run, 1, 0);
    assert_runs(flight, "--+---");
}

typedef struct {
    int64_t seconds;
    int64_t time_ms; // 0 for none
} Reading;

static Reading scrape(Flight *flight, const char *series)
{
    g_autoptr(GBytes) bytes = metrics_page_scrape(flight->housekeeping.page, NULL);
    g_autofree char *page = g_strndup(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
    char *at = strstr(page, series);
    g_assert_nonnull(at);
    Reading reading = { (int64_t)g_ascii_strtod(at + strlen(series), &at) };
    reading.time_ms = g_ascii_strtoll(at, NULL, 10);
    return reading;
}

#define OBSERVED "\nvirtprof_observed_seconds_total "
#define WEB_CPU "\nvirtprof_cpu_seconds_total{tenant=\"web\",kind=\"container\"} "

static void test_the_past_is_counted_before_it_goes(Flight *flight, G_GNUC_UNUSED const void *data)
{
    fly(flight, 300, 0, 150000);
    g_assert_cmpint(rolling_start_ns(flight->housekeeping.rolling), >=, 260 * NS_PER_S);
    g_assert_cmpint(scrape(flight, WEB_CPU).seconds, ==, 300);
    g_assert_cmpint(scrape(flight, OBSERVED).seconds, ==, 300);
    g_assert_cmpint(scrape(flight, OBSERVED).time_ms, ==, 0);
}

static void test_an_incident_is_on_the_page(Flight *flight, G_GNUC_UNUSED const void *data)
{
    add_stall(flight, DB, CRON, 200);
    fly(flight, STEP_S, 0, 0);
    g_autoptr(GBytes) bytes = metrics_page_scrape(flight->housekeeping.page, NULL);
    g_assert_nonnull(g_strstr_len(
        g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes),
        "virtprof_incident_impact_ratio{tenant=\"db\",code=\"stall\",culprit=\"cron\"} 0.020"));
}

static void add_crowd(Flight *flight)
{
    flight->bystanders = 200;
    for (int i = 1; i <= flight->bystanders; i++) {
        g_autofree char *name = g_strdup_printf("box-%d", i);
        add_container(flight, BATCH + i, name, NULL);
    }
}

static void test_a_large_page_is_made_ahead(Flight *flight, G_GNUC_UNUSED const void *data)
{
    add_crowd(flight);
    // The first reading makes a page. With no scrape, the next comes when that has grown too old.
    fly(flight, 90, 0, 0);
    g_assert_cmpint(scrape(flight, OBSERVED).seconds, ==, 70);
    // Once scrapes have a rhythm, only the reading before each makes one.
    for (int i = 0; i < 2; i++) {
        fly(flight, 40, 0, 0);
        scrape(flight, OBSERVED);
    }
    fly(flight, 20, 0, 0);
    g_assert_cmpint(metrics_page_end_ns(flight->housekeeping.page), <=, 170 * NS_PER_S);
    fly(flight, 20, 0, 0);
    g_assert_cmpint(scrape(flight, OBSERVED).seconds, >=, 200);
}

static void test_a_page_made_ahead_says_when(Flight *flight, G_GNUC_UNUSED const void *data)
{
    add_crowd(flight);
    int64_t before_ms = g_get_real_time() / 1000;
    fly(flight, STEP_S, 0, 0);
    Reading reading = scrape(flight, WEB_CPU);
    g_assert_cmpint(reading.time_ms, >=, before_ms);
    g_assert_cmpint(reading.time_ms, <=, g_get_real_time() / 1000);
    // If collection is stuck, Prometheus has to go on seeing the counters stand still.
    live_recording_advance(flight->housekeeping.live, flight->now_ns,
                           flight->now_ns + 600 * NS_PER_S);
    g_assert_cmpint(scrape(flight, OBSERVED).time_ms, ==, 0);
}

static void test_a_peer_is_trusted_only_while_it_is_known(const void *address)
{
    int listener = listener_open(address, NULL);
    if (listener < 0) {
        g_test_skip("this machine lacks that address");
        return;
    }
    struct sockaddr_storage ours = { 0 };
    socklen_t size = sizeof ours;
    g_assert_no_errno(getsockname(listener, (struct sockaddr *)&ours, &size));
    int client = socket(ours.ss_family, SOCK_STREAM, 0);
    g_assert_no_errno(connect(client, (struct sockaddr *)&ours, size));
    g_assert_no_errno(poll(&(struct pollfd){ listener, POLLIN }, 1, -1));
    int server = accept(listener, NULL, NULL);
    GStatBuf status;
    g_assert_no_errno(fstat(client, &status));

    Peer peer = peer_identify(server);
    g_assert_cmpuint(peer.inode, ==, status.st_ino);
    g_assert_cmpuint(peer.uid, ==, geteuid());
    g_assert_true(peer_is_trusted(&peer));
    close(client);
    Peer gone = peer_identify(server);
    g_assert_false(peer_is_trusted(&peer) || peer_is_trusted(&gone));
    close(server);
    close(listener);
}

static bool is_loopback(const char *text)
{
    struct sockaddr_in four = { .sin_family = AF_INET };
    struct sockaddr_in6 six = { .sin6_family = AF_INET6 };
    if (inet_pton(AF_INET, text, &four.sin_addr))
        return listener_is_loopback((struct sockaddr *)&four);
    g_assert_true(inet_pton(AF_INET6, text, &six.sin6_addr));
    return listener_is_loopback((struct sockaddr *)&six);
}

static void test_only_loopback_is_loopback(void)
{
    g_assert_true(is_loopback("127.0.0.1") && is_loopback("::1") &&
                  is_loopback("::ffff:127.0.0.1"));
    g_assert_false(is_loopback("192.0.2.127") || is_loopback("2001:db8::7f00:1") ||
                   is_loopback("::ffff:192.0.2.1"));
}

#define ADD_FLIGHT(name, test) g_test_add(name, Flight, NULL, take_off, test, land)

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    ADD_FLIGHT("/flight/the past makes room", test_the_past_makes_room);
    ADD_FLIGHT("/flight/names outlast the past", test_names_outlast_the_past);
    ADD_FLIGHT("/flight/dropping an epoch keeps the file", test_dropping_an_epoch_keeps_the_file);
    ADD_FLIGHT("/flight/a burst is saved once", test_a_burst_is_saved_once);
    ADD_FLIGHT("/flight/one stall is saved once", test_one_stall_is_saved_once);
    ADD_FLIGHT("/flight/an incident of another kind has its own file",
               test_an_incident_of_another_kind_has_its_own_file);
    ADD_FLIGHT("/flight/an incident of the same kind draws the file out",
               test_an_incident_of_the_same_kind_draws_the_file_out);
    ADD_FLIGHT("/flight/stalls that keep coming are saved if they differ",
               test_stalls_that_keep_coming_are_saved_if_they_differ);
    ADD_FLIGHT("/flight/an incident that loses its culprit is the same",
               test_an_incident_that_loses_its_culprit_is_the_same);
    ADD_FLIGHT("/flight/our own start is no incident", test_our_own_start_is_no_incident);
    ADD_FLIGHT("/flight/the last moments are judged", test_the_last_moments_are_judged);
    ADD_FLIGHT("/flight/the oldest saved go first", test_the_oldest_saved_go_first);
    ADD_FLIGHT("/flight/an incident outlasts the live recording",
               test_an_incident_outlasts_the_live_recording);
    ADD_FLIGHT("/flight/samples are thinned to keep the past",
               test_samples_are_thinned_to_keep_the_past);
    ADD_FLIGHT("/flight/readings that cannot fit are warned of",
               test_readings_that_cannot_fit_are_warned_of);
    ADD_FLIGHT("/flight/samples survive a flood of names", test_samples_survive_a_flood_of_names);
    ADD_FLIGHT("/flight/brief runs go first and then the oldest",
               test_brief_runs_go_first_and_then_the_oldest);
    ADD_FLIGHT("/flight/restarts keep the last full run", test_restarts_keep_the_last_full_run);
    ADD_FLIGHT("/page/the past is counted before it goes", test_the_past_is_counted_before_it_goes);
    ADD_FLIGHT("/page/an incident is on the page", test_an_incident_is_on_the_page);
    ADD_FLIGHT("/page/a large page is made ahead", test_a_large_page_is_made_ahead);
    ADD_FLIGHT("/page/a page made ahead says when", test_a_page_made_ahead_says_when);
    g_test_add_data_func("/peer/IPv4", "127.0.0.1:0",
                         test_a_peer_is_trusted_only_while_it_is_known);
    g_test_add_data_func("/peer/IPv6", "[::1]:0", test_a_peer_is_trusted_only_while_it_is_known);
    g_test_add_func("/listener/only loopback is loopback", test_only_loopback_is_loopback);
    return g_test_run();
}
