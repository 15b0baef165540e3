#include "host/cli/commands.h"
#include "host/cli/debuginfod_option.h"
#include "host/cli/guest_options.h"
#include "host/guests/symbols/guest_symbolize.h"
#include "host/resolve/host_symbolize.h"
#include "symbols/debuginfod.h"

static int symbolize_file(const char *path, const GuestNamesSettings *settings)
{
    g_autoptr(GError) error = NULL;
    g_auto(SymbolizeResult) guests = { 0 };
    g_autoptr(Recording) recording = recording_open_to_change(path, &error);
    int64_t on_host = recording ? host_symbolize(recording, settings->debug_dirs, &error) : -1;
    if (on_host < 0 || !guest_symbolize(recording, settings, &guests, &error))
        return cli_fail(error);
    for (guint i = 0; i < guests.warnings->len; i++)
        cli_warn(guests.warnings->pdata[i]);
    g_autofree char *unfetched = debuginfod_take_warning();
    if (unfetched)
        cli_warn(unfetched);
    if ((on_host + guests.named > 0 || guests.has_named_containers) &&
        !recording_save(recording, &error))
        return cli_fail(error);

    cli_say("%s: named %" G_GINT64_FORMAT " more addresses on the host and %" G_GINT64_FORMAT
            " in guests",
            path, on_host, guests.named);
    if (guests.unnamed && !guest_options_give_files(settings->options))
        cli_say("Guests' code takes --guest-ssh, --guest-root, --guestmount or --guestkallsyms");
    return guests.has_failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int symbolize(const Command *command, int argc, char **argv)
{
    g_auto(GuestOptions) guests = { 0 };
    g_auto(GStrv) debug_dirs = NULL;
    const GOptionEntry entries[] = {
        { "debug-dir", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &debug_dirs,
          "Where else to look for programs and debug files", "DIR" },
        debuginfod_option(false),
        { 0 },
    };
    options_parse(command, &argc, argv, entries, guest_options_file_group(&guests), NULL);
    if (argc > 2)
        return cli_usage(command, "%s: symbolize reads one file", argv[2]);
    GuestNamesSettings settings = { &guests, debug_dirs, .show_progress = cli_progress };
    return symbolize_file(argc > 1 ? argv[1] : DEFAULT_RECORDING, &settings);
}

const Command symbolize_command = {
    .name = "symbolize",
    .arguments = "[FILE]",
    .summary = "Add function names to a finished recording",
    .example = "sudo virtprof symbolize slow.data --guest-ssh 'web-*=root'",
    .run = symbolize,
};
