// The rolling recording, the flight recorder, the page and the listener, with made-up time.
#include "host/analysis/views.h"
#include "host/output/serve/flight_recorder.h"
#include "host/output/serve/http.h"
#include "host/output/serve/listener.h"
#include "tests/fixtures/scratch.h"

#include <arpa/inet.h>
#include <glib/gstdio.h>
#include <unistd.h>

enum {
    MAX_BYTES = 4 << 20,
    STEP_S = 10,
    WEB = 2,
    BATCH = 3
};

typedef struct {
    Scratch *scratch;
    const char *folder;
    Writer *writer;
    Rolling *rolling;
    FlightRecorder *recorder;
    Feed *feed;
    int64_t now_ns;
    int bystanders; // tenants that only add to the blocks
    RowId stack;    // the last that was made, which serves for
    int64_t epoch;  // this epoch
    int stack_count;
} Flight;

static GPtrArray *saved_paths;

static void note_save(const char *path)
{
    g_ptr_array_add(saved_paths, g_strdup(path));
}

static void take_off(Flight *flight, G_GNUC_UNUSED const void *data)
{
    RollingLimits limits = flight_recorder_limits(MAX_BYTES);
    saved_paths = g_ptr_array_new_with_free_func(g_free);
    flight->scratch = scratch_new();
    flight->folder = scratch_path(flight->scratch, "flight");
    flight->writer = flight_recorder_open_folder(flight->folder, NULL, NULL);
    flight->rolling = rolling_new(flight->writer, &limits);
    flight->recorder =
        flight_recorder_new(flight->folder, MAX_BYTES, NULL, flight->rolling, note_save, NULL);
    flight->feed = feed_new(writer_location(flight->writer), NULL, NULL);
    for (RowId id = WEB; id <= BATCH; id++) {
        const char *name = id == WEB ? "web" : "batch";
        writer_put(flight->writer, "tenant", field_id("id", id), field_text("name", name),
                   field_text("key", name), field_text("kind", "container"));
    }
}

static void land(Flight *flight, G_GNUC_UNUSED const void *data)
{
    feed_free(flight->feed);
    flight_recorder_free(flight->recorder);
    rolling_free(flight->rolling);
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

static void fly(Flight *flight, int seconds, int wait_percent, size_t name_bytes)
{
    Writer *writer = flight->writer;
    NameId task = writer_name(writer, "task");
    Figure wait_ns = STEP_S * NS_PER_S / 100 * wait_percent;
    for (int step = 0; step < seconds / STEP_S; step++) {
        g_autoptr(GError) error = NULL;
        writer_add(writer, &(UsageRow){ WEB, task, STEP_S * NS_PER_S - wait_ns, wait_ns });
        writer_add(writer, &(UsageRow){ BATCH, task, wait_ns });
        writer_add(writer,
                   &(BlameRow){ WEB, task, writer_name(writer, "neighbour"), BATCH, wait_ns });
        for (int i = 1; i <= flight->bystanders; i++)
            writer_add(writer, &(UsageRow){ BATCH + i, task, 1000000 });
        add_sample(flight, name_bytes);
        flight->now_ns += STEP_S * NS_PER_S;
        g_assert_true(writer_commit(writer, flight->now_ns, true, NULL) &&
                      writer_sync(writer, NULL));
        feed_advance(flight->feed, flight->now_ns);
        g_assert_true(rolling_trim(flight->rolling, flight->now_ns, NULL));
        flight_recorder_watch(flight->recorder, flight->feed, false, &error);
        g_assert_no_error(error);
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

// Gives the seconds that the page covers.
static int scrape(int listener)
{
    static const char request[] = "GET /metrics HTTP/1.0\r\n\r\n";
    static const char clock[] = "\nvirtprof_observed_seconds_total ";
    struct sockaddr address;
    socklen_t size = sizeof address;
    int client = socket(AF_INET, SOCK_STREAM, 0);
    g_assert_no_errno(getsockname(listener, &address, &size));
    g_assert_no_errno(connect(client, &address, size));
    g_assert_no_errno(write(client, request, strlen(request)));
    g_autoptr(GString) page = g_string_new(NULL);
    char part[4096];
    for (ssize_t got; (got = read(client, part, sizeof part)) > 0;)
        g_string_append_len(page, part, got);
    close(client);
    g_assert_nonnull(strstr(page->str, clock));
    return (int)g_ascii_strtoll(strstr(page->str, clock) + strlen(clock), NULL, 10);
}

static void serve_steps(Flight *flight, Http *http, int steps)
{
    for (int step = 0; step < steps; step++) {
        fly(flight, STEP_S, 0, 0);
        g_assert_true(http_catch_up(http, NS_PER_S * 6 * STEP_S, NULL));
    }
}

static void test_a_large_page_is_made_ahead(Flight *flight, G_GNUC_UNUSED const void *data)
{
    flight->bystanders = 200;
    for (int i = 1; i <= flight->bystanders; i++) {
        g_autofree char *name = g_strdup_printf("box-%d", i);
        writer_put(flight->writer, "tenant", field_id("id", BATCH + i), field_text("name", name),
                   field_text("key", name), field_text("kind", "container"));
    }
    int listener = listener_open("127.0.0.1:0", NULL);
    g_autoptr(Http) http = http_new(listener, flight->feed, false, NULL);

    // The first reading makes a page, and the next has to be asked for.
    serve_steps(flight, http, 3);
    g_assert_cmpint(scrape(listener), ==, STEP_S);
    g_assert_cmpint(scrape(listener), ==, STEP_S);
    serve_steps(flight, http, 2);
    g_assert_cmpint(scrape(listener), ==, 4 * STEP_S);
    // With no scrape, one is made whenever the last has grown too old.
    serve_steps(flight, http, 1 + 6 + 2);
    g_assert_cmpint(scrape(listener), ==, 12 * STEP_S);
    feed_close(flight->feed);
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

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add("/flight/the past makes room", Flight, NULL, take_off, test_the_past_makes_room,
               land);
    g_test_add("/flight/names outlast the past", Flight, NULL, take_off,
               test_names_outlast_the_past, land);
    g_test_add("/flight/dropping an epoch keeps the file", Flight, NULL, take_off,
               test_dropping_an_epoch_keeps_the_file, land);
    g_test_add("/flight/a burst is saved once", Flight, NULL, take_off, test_a_burst_is_saved_once,
               land);
    g_test_add("/flight/the oldest saved go first", Flight, NULL, take_off,
               test_the_oldest_saved_go_first, land);
    g_test_add("/http/a large page is made ahead", Flight, NULL, take_off,
               test_a_large_page_is_made_ahead, land);
    g_test_add_func("/listener/only loopback is loopback", test_only_loopback_is_loopback);
    return g_test_run();
}
