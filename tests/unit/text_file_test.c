#include "symbols/text_file.h"
#include "tests/fixtures/scratch.h"

#include <fcntl.h>
#include <unistd.h>

// Each line in brackets, with a ! where it is cut, and then the error if there is one.
static char *read_all(const char *path)
{
    int fd = open(path, O_RDONLY);
    g_autoptr(ByteStream) stream = byte_stream_new(fd, 4099, 1 << 20);
    g_autoptr(TextFile) file = text_file_new(stream, "f");
    g_autoptr(GError) error = NULL;
    GString *lines = g_string_new(NULL);
    for (TextLine line; text_file_next(file, &line, &error);)
        g_string_append_printf(lines, "[%s]%s", line.text, line.is_cut ? "!" : "");
    close(fd);
    return g_string_free(g_string_append(lines, error ? error->message : ""), false);
}

// Reads TEXT as the shell's FILTER leaves it.
static char *read_through(const char *text, const char *filter)
{
    g_autoptr(Scratch) scratch = scratch_new();
    const char *saved = scratch_path(scratch, "saved");
    g_autofree char *command =
        g_strdup_printf("(%s) <%s >%s", filter, scratch_write(scratch, "text", text, -1), saved);
    int status;
    g_assert_true(g_spawn_sync(NULL, (char *[]){ "/bin/sh", "-c", command, NULL }, NULL, 0, NULL,
                               NULL, NULL, NULL, &status, NULL));
    g_assert_cmpint(status, ==, 0);
    return read_all(saved);
}

static void test_reads_the_same_however_it_was_saved(void)
{
    static const char *const filters[] = {
        "cat",
        "sed 's/$/\\r/'",
        "tr '\\n' '\\r'",
        "printf '\\357\\273\\277'; cat",
        "sed 's/$/\\r/' | iconv -f UTF-8 -t UTF-16",
        "printf '\\376\\377'; iconv -f UTF-8 -t UTF-16BE",
        "printf '\\0\\0\\376\\377'; iconv -f UTF-8 -t UTF-32BE",
        "iconv -f UTF-8 -t UTF-32",
        "gzip",
        "split -l 1000 --filter gzip",
        "xz -0",
        "zstd",
        "pzstd",
        "split -l 1000 --filter 'xz -0'",
        "split -l 1000 --filter zstd",
        "gzip; head -c 9000 /dev/zero",
        "iconv -f UTF-8 -t UTF-16 | gzip",
    };
    // Long enough for every kind of character to straddle a buffer's end.
    g_autoptr(GString) text = g_string_new(NULL);
    g_autoptr(GString) expected = g_string_new(NULL);
    for (int i = 0; i < 9000; i++) {
        g_string_append_printf(text, "line number %d é😀\n\n", i);
        g_string_append_printf(expected, "[line number %d é😀][]", i);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(filters); i++) {
        g_autofree char *lines = read_through(text->str, filters[i]);
        if (!g_str_equal(lines, expected->str))
            g_error("misread after %s", filters[i]);
    }
}

static void test_refuses_utf16_with_no_mark(void)
{
    g_autofree char *little = read_through("a line\n", "iconv -f UTF-8 -t UTF-16LE");
    g_assert_true(g_str_has_suffix(little, HINT "convert it with `iconv -f UTF-16LE -t UTF-8`"));
    g_autofree char *big = read_through("a line\n", "iconv -f UTF-8 -t UTF-16BE");
    g_assert_true(g_str_has_suffix(big, HINT "convert it with `iconv -f UTF-16BE -t UTF-8`"));
}

static void test_reads_on_past_half_a_character(void)
{
    g_autofree char *lines = read_through("", "printf '\\377\\376a\\0\\0\\330b\\0\\n\\0c\\0d'");
    g_assert_cmpstr(lines, ==, "[a\ufffdb][c]!");
}

static void test_marks_lines_that_are_cut(void)
{
    g_autofree char *endless = g_strnfill(3 * TEXT_LINE_MAX, 'x');
    g_autofree char *text = g_strconcat("a\n", endless, "\nb\nc", NULL);
    g_autofree char *expected = g_strdup_printf("[a][%.*s]![b][c]!", TEXT_LINE_MAX, endless);
    g_autofree char *lines = read_through(text, "cat");
    g_assert_true(g_str_equal(lines, expected));
}

static void test_gives_what_a_cut_archive_holds(void)
{
    g_autofree char *gzip = read_through("a\nb\n", "gzip | head -c -4");
    g_assert_true(g_str_has_prefix(gzip, "[a][b]f: the compressed data ends early"));
    g_autofree char *xz = read_through("a\nb\n", "xz -0 | head -c -4");
    g_assert_true(g_str_has_prefix(xz, "[a][b]f: the compressed data ends early"));
    g_autofree char *zstd = read_through("a\nb\n", "zstd | head -c -4");
    g_assert_true(g_str_has_prefix(zstd, "[a][b]f: the compressed data ends early"));
}

static void test_limits_what_is_unpacked(void)
{
    g_autofree char *lines = read_through("", "yes | head -c 9000000 | gzip");
    g_assert_nonnull(strstr(lines, "f: larger than the limit of 1.0"));
    g_autofree char *zstd = read_through("", "yes | head -c 9000000 | zstd");
    g_assert_nonnull(strstr(zstd, "f: larger than the limit of 1.0"));
}

static void test_refuses_a_line_with_no_end(void)
{
    int fd = open("/dev/zero", O_RDONLY);
    g_autoptr(ByteStream) stream = byte_stream_new(fd, STREAM_PEEK_BYTES, UINT64_MAX);
    g_autoptr(TextFile) file = text_file_new(stream, "f");
    g_autoptr(GError) error = NULL;
    TextLine line;
    while (text_file_next(file, &line, &error))
        g_assert_true(line.is_cut);
    g_assert_error(error, SYMBOLS_ERROR, SYMBOLS_ERROR_LIMIT);
    close(fd);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/text/however-saved", test_reads_the_same_however_it_was_saved);
    g_test_add_func("/text/no-mark", test_refuses_utf16_with_no_mark);
    g_test_add_func("/text/half-character", test_reads_on_past_half_a_character);
    g_test_add_func("/text/cut-lines", test_marks_lines_that_are_cut);
    g_test_add_func("/text/cut-archive", test_gives_what_a_cut_archive_holds);
    g_test_add_func("/text/limit", test_limits_what_is_unpacked);
    g_test_add_func("/text/endless-line", test_refuses_a_line_with_no_end);
    return g_test_run();
}
