#include "host/cli/commands.h"
#include "host/cli/guest_options.h"
#include "host/resolve/guest_symbolize.h"

static int symbolize_file(const char *path, const GuestNamesSettings *settings)
{
    g_autoptr(GError) error = NULL;
    g_auto(SymbolizeResult) result = { 0 };
    g_autoptr(Recording) recording = recording_open_to_change(path, &error);
    if (!recording || !guest_symbolize(recording, settings, &result, &error))
        return cli_fail(error);
    for (guint i = 0; i < result.warnings->len; i++)
        cli_warn(result.warnings->pdata[i]);
    if (result.named && !recording_save(recording, &error))
        return cli_fail(error);
    cli_say("Named %" G_GINT64_FORMAT " guest addresses in %s; %" G_GINT64_FORMAT " have no name",
            result.named, path, result.unnamed);
    return result.has_failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int symbolize(const Command *command, int argc, char **argv)
{
    g_auto(GuestOptions) guests = { 0 };
    g_auto(GStrv) debug_dirs = NULL;
    const GOptionEntry entries[] = {
        { "debug-dir", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &debug_dirs,
          "Where else to look for debug files, on the host", "DIR" },
        { 0 },
    };
    cli_parse(command, &argc, &argv, entries, guest_options_group(&guests), NULL);
    if (argc > 2)
        return cli_usage(command, "%s: it takes one recording", argv[2]);
    if (guests.memory)
        return cli_usage(command, "--guest-memory works only while samples are taken");
    if (!guest_options_give_files(&guests))
        return cli_usage(command, "say where guests' symbols are, with --guest-ssh, --guest-root, "
                                  "--guestmount or --guestkallsyms");
    GuestNamesSettings settings = { &guests, debug_dirs, .show_progress = cli_progress };
    return symbolize_file(argc > 1 ? argv[1] : "virtprof.data", &settings);
}

const Command symbolize_command = {
    .name = "symbolize",
    .arguments = "[FILE]",
    .summary = "Add guests' function names to a finished recording",
    .example = "sudo virtprof symbolize slow.data --guest-ssh 'web-*=root'",
    .run = symbolize,
};
