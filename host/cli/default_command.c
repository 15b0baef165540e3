// Bare `virtprof`: records for a moment in memory, and prints the summary.

#include "host/cli/collect_options.h"
#include "host/cli/commands.h"
#include "host/cli/print.h"
#include "host/cli/progress.h"
#include "host/cli/summary.h"

static int record_and_print(const CollectSettings *settings, int64_t duration_ns, Format format)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Writer) writer = writer_new(NULL, NULL, &error);
    if (!writer)
        return cli_fail(error);
    g_autoptr(Collector) collector = collector_new(settings, writer, &error);
    if (!collector)
        return cli_fail(error);
    collector_start(collector);
    if (!progress_run(collector, duration_ns, &error) || !writer_close(writer, &error))
        return cli_fail(error);

    g_autoptr(Recording) recording = recording_open(writer_location(writer), &error);
    g_autoptr(Analysis) analysis = recording ? analysis_new(recording, NULL, &error) : NULL;
    if (!analysis)
        return cli_fail(error);
    // This recording is about to go, so a closer look takes another.
    g_autofree char *report =
        g_strdup_printf("virtprof record -d %g && virtprof report", (double)duration_ns / NS_PER_S);
    analysis_set_report_command(analysis, report);
    return summary_print(analysis, format, &error) ? EXIT_SUCCESS : cli_fail(error);
}

// The help of the bare command is the program's, so it lists the other commands.
static char *summarize_program(const Command *command)
{
    GString *text = g_string_new(command->summary);
    g_string_append(text, "\n\nCommands, each with its own --help:");
    for (const Command *const *other = all_commands; *other; other++)
        g_string_append_printf(text, "\n  %-10s %.*s", (*other)->name,
                               (int)strcspn((*other)->summary, "\n"), (*other)->summary);
    return g_string_free(text, FALSE);
}

static int run(const Command *command, int argc, char **argv)
{
    g_auto(CollectOptions) options = { 0 };
    g_autofree char *duration = NULL;
    gboolean wants_version = FALSE;
    Format format = FORMAT_TEXT;
    const GOptionEntry entries[] = {
        { "duration", 'd', 0, G_OPTION_ARG_FILENAME, &duration, "How long to record (5)", "SECS" },
        { "version", 'V', 0, G_OPTION_ARG_NONE, &wants_version, "Show the version" },
        { 0 },
    };
    g_autofree char *summary = summarize_program(command);
    Command program = *command;
    program.summary = summary;
    options_parse(&program, &argc, argv, entries, print_options(&format),
                  collect_options_group(&options), guest_options_group(&options.guests), NULL);

    if (wants_version) {
        puts("virtprof " VIRTPROF_VERSION);
        return EXIT_SUCCESS;
    }
    if (argc > 1)
        return cli_usage(command, "'%s' is out of place: a command comes before its options",
                         argv[1]);
    g_autoptr(GError) error = NULL;
    int64_t duration_ns;
    if (!collect_options_parse_duration("-d", duration ?: "5", &duration_ns, &error))
        return cli_usage(command, "%s", error->message);
    return record_and_print(&options.settings, duration_ns, format);
}

const Command default_command = {
    .name = "",
    .arguments = "| COMMAND [OPTION...]",
    .summary = "Says which VMs and containers used the CPU, which waited, and because of whom.\n"
               "With no command it records for 5 s, and prints its findings and the tenants.",
    .example = "sudo virtprof -d 10",
    .run = run,
};
