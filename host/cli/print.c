#include "host/cli/print.h"

#include "host/analysis/nearest.h"
#include "host/cli/cli.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    MAX_WIDTH = 10000,
    MIN_HEIGHT = 24,
    ROWS_IN_A_PIPE = 100, // so many surely fit
};

static gboolean take_format(const char *option, const char *value, void *data, GError **error)
{
    static const char *const names[] = {
        [FORMAT_TEXT] = "text", [FORMAT_JSON] = "json", [FORMAT_CSV] = "csv", NULL
    };
    for (Format format = 0; names[format]; format++) {
        if (g_str_equal(value, names[format])) {
            *(Format *)data = format;
            return true;
        }
    }
    g_autofree char *hint = nearest_hint(value, names, "formats");
    return options_refuse(error, "%s %s: no such format" HINT "%s", option, value, hint);
}

OptionGroup *print_options(Format *format)
{
    static const GOptionEntry entries[] = {
        { "format", 0, 0, G_OPTION_ARG_CALLBACK, take_format, "How to print (text)",
          "text|json|csv" },
        { NULL },
    };
    *format = FORMAT_TEXT;
    return option_group_new("Output:", entries, format);
}

unsigned print_width(void)
{
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0)
        return size.ws_col;
    const char *columns = g_getenv("COLUMNS");
    guint64 width;
    return columns && g_ascii_string_to_unsigned(columns, 10, 1, MAX_WIDTH, &width, NULL) ? width
                                                                                          : 0;
}

unsigned print_height(void)
{
    struct winsize size;
    return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 ? MAX(size.ws_row, MIN_HEIGHT) : MIN_HEIGHT;
}

bool print_flush(GError **error)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return true;
    g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_FAILED, "standard output: %s", g_strerror(errno));
    return false;
}

void print_warnings(const Table *table)
{
    const GPtrArray *warnings = table_warnings(table);
    for (unsigned i = 0; i < warnings->len; i++)
        cli_warn(warnings->pdata[i]);
}

bool print_table(Table *table, Format format, GError **error)
{
    if (format == FORMAT_JSON)
        return output_json(stdout, table, error) && print_flush(error);
    // Warnings follow the rows, unless a reader such as `head` may end us before then.
    bool warns_first = table_length(table) > ROWS_IN_A_PIPE && !isatty(STDOUT_FILENO);
    if (warns_first)
        print_warnings(table);
    bool is_printed = (format == FORMAT_CSV ? output_csv(stdout, table, error)
                                            : output_text(stdout, table, print_width(), error)) &&
                      print_flush(error);
    if (!warns_first)
        print_warnings(table);
    return is_printed;
}
