// The options of every command that collects:
//
//     g_auto(CollectOptions) options = { 0 };
//     options_parse(command, &argc, argv, entries, collect_options_group(&options),
//               guest_options_group(&options.guests), NULL);
//     collector_new(&options.settings, writer, &error);
#pragma once

#include "host/cli/guest_options.h"
#include "host/collect/settings.h"

typedef struct {
    CollectSettings settings;
    GuestOptions guests;
} CollectOptions;

// Sets the defaults, which the command may change before or after parsing.
OptionGroup *collect_options_group(CollectOptions *options);

// -p and --tenant, for `record` alone: elsewhere --tenant chooses what is shown.
OptionGroup *collect_options_targets_group(CollectOptions *options);

void collect_options_clear(CollectOptions *options);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(CollectOptions, collect_options_clear)

// Reads "2.5", "90s", "10m" or "1h", as the value of OPTION.
bool collect_options_parse_duration(const char *option, const char *text, int64_t *duration_ns,
                                    GError **error);
