#include "host/analysis/units.h"
#include "host/cli/commands.h"
#include "host/cli/debuginfod_option.h"
#include "host/cli/destination.h"
#include "host/cli/guest_options.h"
#include "host/cli/input.h"

static int import_to(const char *input, const char *path, const ImportSettings *settings)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *moved_to = NULL;
    g_autoptr(Writer) writer = writer_new(path, &moved_to, &error);
    if (!writer)
        return cli_fail(error);
    writer_on_warning(writer, cli_warn);
    if (!input_import(input, settings, writer, &error)) {
        writer_discard(writer);
        return cli_fail(error);
    }
    if (moved_to)
        cli_say("Moved the earlier %s to %s", path, moved_to);
    if (!writer_close(writer, &error))
        return cli_fail(error);
    cli_say("Wrote %s to %s", units_bytes((double)writer_size(writer)).text, path);
    return EXIT_SUCCESS;
}

static int import(const Command *command, int argc, char **argv)
{
    g_auto(GuestOptions) guests = { 0 };
    g_auto(GStrv) debug_dirs = NULL;
    g_autofree char *output = NULL;
    g_autofree char *event = NULL;
    const GOptionEntry entries[] = {
        { "output", 'o', 0, G_OPTION_ARG_FILENAME, &output, "The recording to make (virtprof.data)",
          "FILE" },
        { "debug-dir", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &debug_dirs,
          "Also look here for binaries and debug files, by build id", "DIR" },
        debuginfod_option(false),
        { "event", 'e', 0, G_OPTION_ARG_FILENAME, &event,
          "Of a file with several events, keep the samples of this one", "EVENT" },
        { 0 },
    };
    options_parse(command, &argc, argv, entries, guest_options_file_group(&guests), NULL);
    const char *path = output ?: DEFAULT_RECORDING;
    if (argc != 2)
        return cli_usage(command, "give one trace to import, or - for standard input");
    g_autoptr(GError) error = NULL;
    if (!destination_check_recording(path, &error) ||
        !destination_check_apart(path, argv[1], &error))
        return cli_usage(command, "%s", error->message);
    return import_to(
        argv[1], path,
        &(ImportSettings){ &guests, debug_dirs, cli_progress, event, .keeps_slices = true });
}

const Command import_command = {
    .name = "import",
    .arguments = "INPUT",
    .summary = "Make a recording from perf.data, trace.dat or ftrace text",
    .example = "virtprof import perf.data.kvm --guestmount /mnt/guests -o ticket.data",
    .run = import,
};
