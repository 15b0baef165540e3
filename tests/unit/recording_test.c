#include "host/recording/block.h"
#include "host/recording/recording.h"
#include "host/recording/writer.h"
#include "tests/fixtures/scratch.h"

#include <sys/stat.h>

static Writer *writer_at(const char *path)
{
    g_autoptr(GError) error = NULL;
    Writer *writer = writer_new(path, NULL, &error);
    g_assert_no_error(error);
    return writer;
}

static Recording *recording_at(const char *path)
{
    g_autoptr(GError) error = NULL;
    Recording *recording = recording_open(path, &error);
    g_assert_no_error(error);
    return recording;
}

// The first cell of a query; a null is UNKNOWN.
static Figure ask(Recording *recording, const char *sql)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(sqlite3_stmt) query = recording_query(recording, sql, NULL, 0, &error);
    g_assert_no_error(error);
    g_assert_true(recording_next(recording, query, &error));
    return sqlite3_column_type(query, 0) == SQLITE_NULL ? UNKNOWN : sqlite3_column_int64(query, 0);
}

// In the second that ends at N, tenant 1 runs N ns and is blamed 1 ns. Detail ends each 10 s.
static void write_seconds(Writer *writer, int first, int last)
{
    for (int second = first; second <= last; second++) {
        writer_add(writer, &(UsageRow){ .tenant = 1,
                                        .role = writer_name(writer, "task"),
                                        .cpu_ns = second,
                                        .wait_ns = UNKNOWN });
        writer_add(writer, &(BlameRow){ .victim = 1, .wait_ns = 1 });
        g_assert_true(writer_commit(writer, second * NS_PER_S, second % 10 == 0, NULL));
    }
}

static void test_any_window_sums_exactly_its_intervals(void)
{
    g_autoptr(Writer) writer = writer_at(NULL);
    write_seconds(writer, 1, 200);
    g_assert_true(writer_close(writer, NULL));
    g_autoptr(Recording) recording = recording_at(writer_location(writer));
    g_assert_cmpint(ask(recording, "SELECT count(*) FROM block WHERE is_rollup"), >, 0);

    static const int edges[] = { 0, 1, 9, 10, 59, 60, 61, 120, 125, 180, 199, 200 };
    for (size_t i = 0; i < G_N_ELEMENTS(edges); i++) {
        for (size_t j = i + 1; j < G_N_ELEMENTS(edges); j++) {
            int from = edges[i], to = edges[j];
            g_assert_true(
                recording_set_window(recording, (Span){ from * NS_PER_S, to * NS_PER_S }, NULL));
            int sum = (to * (to + 1) - from * (from + 1)) / 2;
            g_assert_cmpint(ask(recording, "SELECT cpu_ns FROM usage WHERE tenant = 1"), ==, sum);
            g_assert_cmpint(ask(recording, "SELECT sum(cpu_ns) FROM usage_over_time"), ==, sum);
            int whole_periods = MAX(to / 10 - (from + 9) / 10, 0);
            g_assert_cmpint(ask(recording, "SELECT total(wait_ns) FROM blame"), ==,
                            10 * whole_periods);
        }
    }
    g_assert_false(recording_set_window(recording, (Span){ 300 * NS_PER_S, INT64_MAX }, NULL));
}

static void test_a_sum_is_null_only_if_every_term_is(void)
{
    g_autoptr(Writer) writer = writer_at(NULL);
    writer_add(writer, &(UsageRow){ .tenant = 1, .cpu_ns = UNKNOWN, .wait_ns = UNKNOWN });
    writer_add(writer, &(UsageRow){ .tenant = 1, .cpu_ns = 7, .wait_ns = UNKNOWN });
    g_assert_true(writer_commit(writer, NS_PER_S, true, NULL));
    writer_count(writer, "late", 3);
    g_assert_true(writer_close(writer, NULL));

    g_autoptr(Recording) recording = recording_at(writer_location(writer));
    g_assert_cmpint(ask(recording, "SELECT cpu_ns FROM usage"), ==, 7);
    g_assert_cmpint(ask(recording, "SELECT wait_ns FROM usage"), ==, UNKNOWN);
    g_assert_cmpint(ask(recording, "SELECT quota_ns FROM usage"), ==, 0);
    g_assert_cmpint(ask(recording, "SELECT count FROM quality_count WHERE what = 'late'"), ==, 3);
}

static void test_a_put_changes_only_its_own_columns(void)
{
    g_autoptr(Writer) writer = writer_at(NULL);
    writer_put(writer, "frame", field_id("id", 5), field_bits("address", UINT64_MAX - 1));
    writer_put(writer, "frame", field_id("id", 5), field_text("function", "main"));
    g_assert_true(writer_sync(writer, NULL));
    g_autoptr(Recording) recording = recording_at(writer_location(writer));
    g_assert_cmpint(ask(recording, "SELECT address FROM frame WHERE function = 'main'"), ==, -2);
}

static void test_a_reader_sees_one_moment_of_a_file_being_written(void)
{
    g_autoptr(Scratch) scratch = scratch_new();
    const char *path = scratch_path(scratch, "odd ?name#%41.data");
    g_autoptr(Writer) writer = writer_at(path);
    write_seconds(writer, 1, 2);
    g_assert_true(writer_sync(writer, NULL));
    g_autoptr(Recording) early = recording_at(path);
    write_seconds(writer, 3, 3);
    g_assert_true(writer_sync(writer, NULL));
    g_autoptr(Recording) late = recording_at(path);

    g_assert_cmpint(ask(early, "SELECT count(*) FROM interval"), ==, 2);
    g_assert_cmpint(ask(late, "SELECT cpu_ns FROM usage"), ==, 1 + 2 + 3);
    g_assert_cmpuint(recording_warnings(late)->len, ==, 1);
}

// Checkpoints are a tenth of the file's age apart, so none falls due for the second commit.
static void write_two_quick_seconds(Writer *writer)
{
    g_usleep(G_USEC_PER_SEC / 2);
    write_seconds(writer, 1, 2);
    g_assert_true(writer_sync(writer, NULL));
}

static Figure count_intervals_without_journal(const char *path)
{
    g_autofree char *copy = g_strconcat(path, ".copy", NULL), *bytes = NULL;
    size_t size;
    g_assert_true(g_file_get_contents(path, &bytes, &size, NULL));
    g_assert_true(g_file_set_contents(copy, bytes, (gssize)size, NULL));
    g_autoptr(Recording) recording = recording_at(copy);
    return ask(recording, "SELECT count(*) FROM interval");
}

static void test_a_file_that_is_closed_under_an_idle_reader_is_whole_by_itself(void)
{
    g_autoptr(Scratch) scratch = scratch_new();
    const char *path = scratch_path(scratch, "a.data");
    g_autoptr(Writer) writer = writer_at(path);
    sqlite3 *reader;
    g_assert_cmpint(sqlite3_open(path, &reader), ==, SQLITE_OK);
    g_assert_cmpint(sqlite3_exec(reader, "SELECT * FROM meta", NULL, NULL, NULL), ==, SQLITE_OK);
    write_two_quick_seconds(writer);
    g_assert_true(writer_close(writer, NULL));
    g_assert_cmpint(count_intervals_without_journal(path), ==, 2);
    sqlite3_close(reader);
}

static void test_a_short_journal_holds_nothing_back(void)
{
    g_autoptr(Scratch) scratch = scratch_new();
    const char *path = scratch_path(scratch, "a.data");
    g_autoptr(Writer) writer = writer_at(path);
    writer_keep_journal_short(writer);
    write_two_quick_seconds(writer);
    g_assert_cmpint(count_intervals_without_journal(path), ==, 2);
}

static void test_forgetting_an_epoch_keeps_the_later_ones_whole(void)
{
    g_autoptr(Writer) writer = writer_at(NULL);
    writer_put(writer, "stack", field_id("id", writer_new_id(writer)));
    write_seconds(writer, 1, 70);
    Cut cut = writer_cut(writer, true);
    RowId kept = writer_new_id(writer);
    writer_put(writer, "stack", field_id("id", kept));
    write_seconds(writer, 71, 80);
    writer_forget(writer, (Cut){ 0 }, cut);
    g_assert_true(writer_sync(writer, NULL));

    g_autoptr(Recording) recording = recording_at(writer_location(writer));
    g_assert_cmpint(recording_extent(recording).start_ns, ==, 70 * NS_PER_S);
    g_assert_cmpint(ask(recording, "SELECT cpu_ns FROM usage"), ==, 755);
    g_assert_cmpint(ask(recording, "SELECT sum(id) FROM stack"), ==, kept);
}

// The warnings of the seconds from FROM to TO, joined by commas.
static void assert_warnings(Writer *writer, int from, int to, const char *expected)
{
    writer_set_meta(writer, field_figure("endless", 1));
    g_assert_true(writer_sync(writer, NULL));
    g_autoptr(Recording) recording = recording_at(writer_location(writer));
    g_assert_true(recording_set_window(recording, (Span){ from * NS_PER_S, to * NS_PER_S }, NULL));
    const GPtrArray *warnings = recording_warnings(recording);
    g_autoptr(GString) joined = g_string_new(NULL);
    for (guint i = 0; i < warnings->len; i++)
        g_string_append_printf(joined, "%s%s", i ? "," : "", (char *)warnings->pdata[i]);
    g_assert_cmpstr(joined->str, ==, expected);
}

static void test_a_warning_shows_in_each_window_in_which_it_holds(void)
{
    g_autoptr(Writer) writer = writer_at(NULL);
    writer_put(writer, "tenant", field_id("id", 2), field_figure("gone_ns", 8 * NS_PER_S));
    writer_warn(writer, "before");
    writer_run_clock(writer, true);
    for (int second = 1; second <= 30; second++) {
        if (second == 1 || second == 3 || second == 4 || second == 25)
            writer_warn(writer, "event");
        if (second == 6) {
            writer_warn_onward(writer, 0, "lack");
            writer_warn_onward(writer, 2, "tenant's");
        }
        write_seconds(writer, second, second);
    }
    writer_warn(writer, "late");
    writer_run_clock(writer, false);
    writer_warn(writer, "after");
    assert_warnings(writer, 0, 1, "before,event,after");
    assert_warnings(writer, 1, 2, "before,after");
    assert_warnings(writer, 3, 4, "before,event,after");
    assert_warnings(writer, 4, 5, "before,after");
    assert_warnings(writer, 6, 7, "before,lack,tenant's,after");
    assert_warnings(writer, 9, 24, "before,lack,after");
    assert_warnings(writer, 9, 25, "before,lack,event,after");
    assert_warnings(writer, 29, 30, "before,lack,late,after");

    Cut cut = writer_cut(writer, true);
    write_seconds(writer, 31, 40);
    writer_forget(writer, cut, cut);
    assert_warnings(writer, 0, 40, "before,lack,late,after");
    g_autoptr(Recording) recording = recording_at(writer_location(writer));
    g_assert_cmpint(ask(recording, "SELECT count(*) FROM warning"), ==, 4);
}

static void test_a_flood_of_warnings_is_told_of_and_does_not_silence_later_ones(void)
{
    g_autoptr(Writer) writer = writer_at(NULL);
    writer_run_clock(writer, true);
    for (int i = 0; i < 1005; i++)
        writer_warn(writer, "flood %d", i);
    write_seconds(writer, 1, 610);
    writer_warn(writer, "later");
    write_seconds(writer, 611, 611);
    assert_warnings(writer, 1, 611, "later");
    g_autoptr(Recording) recording = recording_at(writer_location(writer));
    g_assert_cmpint(ask(recording, "SELECT count FROM quality_count"), ==, 5);
    g_assert_cmpint(ask(recording, "SELECT count(*) FROM warning WHERE text GLOB '*too many*'"), ==,
                    1);
}

static void test_names_that_come_and_go_are_dropped_with_their_epoch(void)
{
    g_autoptr(Writer) writer = writer_at(NULL);
    Cut cuts[101] = { 0 };
    for (int epoch = 1; epoch <= 100; epoch++) {
        g_autofree char *veth = g_strdup_printf("veth%d", epoch);
        writer_add(writer, &(NetRow){ 1, writer_epoch_name(writer, veth), .rx_bytes = 1 });
        writer_add(writer, &(NetRow){ 1, writer_epoch_name(writer, "tap0"), .rx_bytes = 7 });
        write_seconds(writer, 10 * epoch - 9, 10 * epoch);
        cuts[epoch] = writer_cut(writer, true);
        if (epoch > 2)
            writer_forget(writer, cuts[epoch - 3], cuts[epoch - 2]);
    }
    g_assert_true(writer_sync(writer, NULL));
    g_autoptr(Recording) recording = recording_at(writer_location(writer));
    g_assert_cmpint(ask(recording, "SELECT count(*) FROM name WHERE text != 'task'"), ==, 4);
    g_assert_cmpint(ask(recording, "SELECT count(interface) FROM net"), ==, 3);
    g_assert_cmpint(ask(recording, "SELECT rx_bytes FROM net WHERE interface = 'tap0'"), ==, 14);
    g_assert_cmpint(ask(recording, "SELECT count(role) FROM usage"), ==, 1);
}

static void test_a_reader_that_looks_for_damage_keeps_its_moment(void)
{
    g_autoptr(Scratch) scratch = scratch_new();
    g_autoptr(Writer) writer = writer_at(scratch_path(scratch, "a.data"));
    write_seconds(writer, 1, 2);
    g_assert_true(writer_sync(writer, NULL));
    g_autoptr(Recording) recording = recording_at(writer_location(writer));
    write_seconds(writer, 3, 4);
    g_assert_true(writer_sync(writer, NULL));
    g_assert_false(recording_has_losses(recording));
    g_assert_cmpint(ask(recording, "SELECT count(*) FROM interval"), ==, 2);
}

static void test_an_earlier_file_moves_aside_and_comes_back_on_a_discard(void)
{
    g_autoptr(Scratch) scratch = scratch_new();
    const char *path = scratch_write(scratch, "a.data", "precious", -1);
    scratch_write(scratch, "a.data.1", "older", -1);
    g_autofree char *moved_to = NULL;
    g_autoptr(Writer) writer = writer_new(path, &moved_to, NULL);
    g_assert_cmpstr(moved_to, ==, scratch_path(scratch, "a.data.2"));
    struct stat status;
    g_assert_cmpint(stat(path, &status), ==, 0);
    g_assert_cmpint(status.st_mode & 0777, ==, 0600);

    g_autoptr(GError) error = NULL;
    g_assert_null(writer_new(path, NULL, &error));
    g_assert_nonnull(strstr(error->message, "another virtprof"));

    writer_discard(writer);
    g_autofree char *contents = NULL;
    g_assert_true(g_file_get_contents(path, &contents, NULL, NULL));
    g_assert_cmpstr(contents, ==, "precious");
}

static void test_a_block_of_an_older_release_lacks_only_the_newer_sums(void)
{
    static const Series older = { "x", .columns = { { "k", COLUMN_ID }, { "a", COLUMN_SUM } } };
    static const Series newer = {
        "x", .columns = { { "k", COLUMN_ID }, { "a", COLUMN_SUM }, { "b", COLUMN_SUM } }
    };
    g_autoptr(Tally) written = tally_new(&older);
    tally_add(written, (int64_t[]){ 300, INT64_MAX });
    g_autoptr(GBytes) block = block_pack(written);

    g_autoptr(Tally) read = tally_new(&newer);
    g_assert_true(block_unpack(g_bytes_get_data(block, NULL), g_bytes_get_size(block), read));
    const int64_t expected[] = { 300, INT64_MAX, UNKNOWN };
    g_assert_cmpmem(tally_row(read, 0), sizeof(expected), expected, sizeof(expected));
}

static void test_any_flipped_bit_of_a_block_is_noticed(void)
{
    g_autoptr(Tally) tally = tally_new(series_get(SERIES_QUALITY));
    tally_add(tally, (int64_t[]){ 1, 123456 });
    gsize size;
    g_autofree uint8_t *block = g_bytes_unref_to_data(block_pack(tally), &size);
    for (size_t bit = 0; bit < 8 * size; bit++) {
        block[bit / 8] ^= 1 << bit % 8;
        g_assert_false(block_unpack(block, size, tally));
        block[bit / 8] ^= 1 << bit % 8;
    }
}

static int compare_blame_keys(const void *left, const void *right)
{
    const int64_t *a = left, *b = right;
    for (unsigned i = 0; i < series_key_count(series_get(SERIES_BLAME)); i++)
        if (a[i] != b[i])
            return a[i] < b[i] ? -1 : 1;
    return 0;
}

static void test_a_tally_sorts_as_qsort_does(void)
{
    static const int64_t extremes[] = { UNKNOWN, 0, 255, 256, INT64_MAX };
    g_autoptr(Tally) tally = tally_new(series_get(SERIES_BLAME));
    for (int i = 0; i < 5000; i++)
        tally_add(tally, (int64_t[]){ g_test_rand_int_range(1, 300), 7,
                                      extremes[g_test_rand_int_range(0, G_N_ELEMENTS(extremes))],
                                      g_test_rand_int_range(0, 100000), i });
    size_t bytes = tally_count(tally) * sizeof(BlameRow);
    g_autofree void *expected = g_memdup2(tally_row(tally, 0), bytes);
    qsort(expected, tally_count(tally), sizeof(BlameRow), compare_blame_keys);
    tally_sort(tally);
    g_assert_cmpmem(tally_row(tally, 0), bytes, expected, bytes);
}

#define ADD(name) g_test_add_func("/recording/" #name, test_##name)

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    ADD(any_window_sums_exactly_its_intervals);
    ADD(a_sum_is_null_only_if_every_term_is);
    ADD(a_put_changes_only_its_own_columns);
    ADD(a_reader_sees_one_moment_of_a_file_being_written);
    ADD(a_file_that_is_closed_under_an_idle_reader_is_whole_by_itself);
    ADD(a_short_journal_holds_nothing_back);
    ADD(forgetting_an_epoch_keeps_the_later_ones_whole);
    ADD(a_warning_shows_in_each_window_in_which_it_holds);
    ADD(a_flood_of_warnings_is_told_of_and_does_not_silence_later_ones);
    ADD(names_that_come_and_go_are_dropped_with_their_epoch);
    ADD(a_reader_that_looks_for_damage_keeps_its_moment);
    ADD(an_earlier_file_moves_aside_and_comes_back_on_a_discard);
    ADD(a_block_of_an_older_release_lacks_only_the_newer_sums);
    ADD(any_flipped_bit_of_a_block_is_noticed);
    ADD(a_tally_sorts_as_qsort_does);
    return g_test_run();
}
