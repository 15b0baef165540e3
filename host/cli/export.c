#include "host/output/export/export.h"
#include "host/analysis/nearest.h"
#include "host/cli/destination.h"
#include "host/cli/input.h"
#include "host/cli/print.h"
#include "host/recording/new_file.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    const char *name;
    const char *suffix; // implies the format
    ExportFunc *write;
    bool is_for_terminals;
    bool wants_slices;
} ExportFormat;

static const ExportFormat formats[] = {
    { "html", ".html", export_html },
    { "folded", ".folded", export_folded, .is_for_terminals = true },
    { "pprof", ".pb.gz", export_pprof },
    { "trace", ".json", export_trace, .wants_slices = true },
};

static const ExportFormat *find_format(const char *name, const char *path, GError **error)
{
    const char *names[G_N_ELEMENTS(formats) + 1] = { NULL };
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
        if (name ? strcmp(name, formats[i].name) == 0 : g_str_has_suffix(path, formats[i].suffix))
            return &formats[i];
        names[i] = formats[i].name;
    }
    g_autofree char *hint = nearest_hint(name ?: "", names, "formats");
    g_set_error(error, G_OPTION_ERROR, G_OPTION_ERROR_BAD_VALUE, "%s%s" HINT "%s", name ?: "",
                name ? ": no such format" : "export needs --format", hint);
    return NULL;
}

static bool fail_to_write(const char *path, GError **error)
{
    g_set_error(error, G_FILE_ERROR, g_file_error_from_errno(errno),
                "cannot write %s: %s" HINT "make room, or name another file with -o", path,
                g_strerror(errno));
    return false;
}

// Takes FD, which is -1 for a file that could not be opened.
static bool write_stream(int fd, const char *path, ExportFunc *write, Analysis *analysis,
                         GError **error)
{
    FILE *stream = fd < 0 ? NULL : fdopen(fd, "w");
    if (!stream)
        return fail_to_write(path, error);
    bool is_exported = write(stream, analysis, error);
    bool is_written = !ferror(stream);
    is_written = fclose(stream) == 0 && is_written;
    return is_exported && (is_written || fail_to_write(path, error));
}

// An export tells as much as its recording, so it is made with the same care.
static bool write_file(const char *path, ExportFunc *write, Analysis *analysis, GError **error)
{
    g_autoptr(Place) place = place_find(path, PLACE_TO_WRITE, NULL);
    if (place && place->type && !S_ISREG(place->type))
        return write_stream(place_open_stream(place), path, write, analysis, error);

    g_autoptr(NewFile) file = new_file_create(path, error);
    if (!file)
        return false;
    if (!write_stream(dup(file->fd), path, write, analysis, error)) {
        new_file_discard(file);
        return false;
    }
    if (file->moved_to)
        cli_say("Moved the earlier %s to %s", path, file->moved_to);
    return true;
}

static bool export(const char *path, const Filter *filter, const ExportFormat *format,
                   const char *output, GError **error)
{
    g_auto(Input) input = { .wants_slices = format->wants_slices };
    if (!input_open(&input, path, filter, error))
        return false;
    // Every table comes with the warnings about the window.
    g_autoptr(Table) empty = analysis_table(input.analysis, "export", COLUMNS(NULL));
    print_warnings(empty);
    return output ? write_file(output, format->write, input.analysis, error)
                  : format->write(stdout, input.analysis, error);
}

static int run(const Command *command, int argc, char **argv)
{
    g_autofree char *format_name = NULL;
    g_autofree char *output = NULL;
    const GOptionEntry entries[] = {
        { "format", 0, 0, G_OPTION_ARG_FILENAME, &format_name,
          "A page to open, stacks for flame graph tools, a profile, or a timeline",
          "html|folded|pprof|trace" },
        { "output", 'o', 0, G_OPTION_ARG_FILENAME, &output, "Where to write (standard output)",
          "OUT" },
        { 0 },
    };
    Filter filter;
    options_parse(command, &argc, argv, entries, input_filter_options(&filter), NULL);
    if (argc > 2)
        return cli_usage(command, "%s: export reads one file" HINT "name the output with -o",
                         argv[2]);

    g_autoptr(GError) error = NULL;
    const ExportFormat *format = find_format(format_name, output ?: "", &error);
    if (!format)
        return cli_usage(command, "%s", error->message);
    if (!output && !format->is_for_terminals && isatty(STDOUT_FILENO))
        return cli_usage(command, "%s is not for a terminal" HINT "name a file with -o",
                         format->name);
    if (g_strcmp0(output, "-") == 0 || g_strcmp0(output, "/dev/stdout") == 0)
        g_clear_pointer(&output, g_free);
    const char *path = argc > 1 ? argv[1] : DEFAULT_RECORDING;
    if (output && !destination_check_apart(output, path, &error))
        return cli_usage(command, "%s", error->message);
    return export(path, &filter, format, output, &error) ? EXIT_SUCCESS
                                                         : input_fail(command, error);
}

const Command export_command = {
    .name = "export",
    .arguments = "[FILE|DIR]",
    .summary = "Write a recording as a web page, folded stacks, a pprof profile or a timeline",
    .example = "virtprof export slow.data --format html -o slow.html",
    .run = run,
};
