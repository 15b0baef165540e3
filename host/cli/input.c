#include "host/cli/input.h"

#include "host/recording/serve_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

OptionGroup *input_filter_options(Filter *filter)
{
    const GOptionEntry entries[] = {
        { "tenant", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &filter->tenants,
          "Only the tenants with this name, key or pattern; it may be repeated", "GLOB" },
        { "victim", 0, 0, G_OPTION_ARG_FILENAME, &filter->victim,
          "Only this tenant's waits, and the code that ran during them", "TENANT" },
        { "exit", 0, 0, G_OPTION_ARG_FILENAME, &filter->reason,
          "Only these VM exits, and the host code that served them", "REASON" },
        { "process", 0, 0, G_OPTION_ARG_FILENAME, &filter->process,
          "Only the samples and threads of processes with this name or pattern", "GLOB" },
        { "idle", 0, 0, G_OPTION_ARG_NONE, &filter->includes_idle,
          "Keep the samples of idle CPUs among the functions and stacks" },
        { "from", 0, 0, G_OPTION_ARG_FILENAME, &filter->from,
          "Start here: seconds in (90), seconds before the end (-30), or 14:03:20", "TIME" },
        { "to", 0, 0, G_OPTION_ARG_FILENAME, &filter->to, "End here", "TIME" },
        { NULL },
    };
    *filter = (Filter){ 0 };
    return option_group_new("Filters:", entries, NULL);
}

bool input_import(const char *path, const ImportSettings *settings, Writer *writer, GError **error)
{
    bool is_standard = g_str_equal(path, "-");
    int fd =
        is_standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        g_set_error(error, IMPORT_ERROR, IMPORT_ERROR_FAILED, "cannot open %s: %s%s", path,
                    g_strerror(errno),
                    errno == EACCES ? HINT "tracers leave their files to root: use sudo" : "");
        return false;
    }
    bool is_imported =
        import_trace(fd, is_standard ? "standard input" : path, settings, writer, error);
    cli_progress(NULL);
    return is_imported;
}

static Recording *open_trace(const char *path, bool wants_slices, GError **error)
{
    g_autoptr(Writer) writer = writer_new(NULL, NULL, error);
    ImportSettings settings = { .show_progress = cli_progress, .keeps_slices = wants_slices };
    if (!writer || !input_import(path, &settings, writer, error) || !writer_close(writer, error))
        return NULL;
    return recording_open(writer_location(writer), error);
}

static Recording *open_any(const char *path, bool wants_slices, GError **error)
{
    path = path ?: DEFAULT_RECORDING;
    // `perf record --threads` makes a folder.
    g_autofree char *perf_part = g_build_filename(path, "data", NULL);
    if (g_str_equal(path, "-") || g_file_test(perf_part, G_FILE_TEST_IS_REGULAR))
        return open_trace(path, wants_slices, error);
    if (g_file_test(path, G_FILE_TEST_IS_DIR))
        return serve_folder_open(path, error);
    g_autoptr(GError) own = NULL;
    Recording *recording = recording_open(path, &own);
    if (!g_error_matches(own, RECORDING_ERROR, RECORDING_ERROR_FOREIGN)) {
        if (own)
            g_propagate_error(error, g_steal_pointer(&own));
        return recording;
    }
    g_autoptr(GError) other = NULL;
    recording = open_trace(path, wants_slices, &other);
    if (g_error_matches(other, IMPORT_ERROR, IMPORT_ERROR_FOREIGN))
        g_set_error(error, RECORDING_ERROR, RECORDING_ERROR_FOREIGN,
                    "%s is not a virtprof recording%s", path, other->message + strlen(path));
    else if (other)
        g_propagate_error(error, g_steal_pointer(&other));
    return recording;
}

Recording *input_open_recording(const char *path, GError **error)
{
    return open_any(path, false, error);
}

static void append_word(GString *command, const char *before, const char *word)
{
    bool is_plain = !word[strspn(word, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "-_.,/:@+")];
    g_autofree char *quoted = g_shell_quote(word);
    g_string_append_printf(command, " %s%s", before, is_plain ? word : quoted);
}

char *input_spell_report(const char *path, const Filter *filter)
{
    GString *command = g_string_new("virtprof report");
    if (path && !g_str_equal(path, DEFAULT_RECORDING))
        append_word(command, path[0] == '-' && path[1] ? "./" : "", path);
    if (filter && filter->from)
        append_word(command, "--from ", filter->from);
    if (filter && filter->to)
        append_word(command, "--to ", filter->to);
    return g_string_free(command, false);
}

bool input_open(Input *input, const char *path, const Filter *filter, GError **error)
{
    input->recording = open_any(path, input->wants_slices, error);
    input->analysis = input->recording ? analysis_new(input->recording, filter, error) : NULL;
    if (!input->analysis)
        return false;
    g_autofree char *command = input_spell_report(path, filter);
    analysis_set_report_command(input->analysis, command);
    return true;
}

void input_clear(Input *input)
{
    g_clear_pointer(&input->analysis, analysis_free);
    g_clear_pointer(&input->recording, recording_free);
}

int input_fail(const Command *command, const GError *error)
{
    if (error->domain == G_OPTION_ERROR)
        return cli_usage(command, "%s", error->message);
    return cli_fail(error);
}
