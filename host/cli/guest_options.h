// The guest options, for every command that collects, imports or symbolizes:
//
//     g_auto(GuestOptions) guests = { 0 };
//     options_parse(command, &argc, argv, entries, guest_options_group(&guests), NULL);
#pragma once

#include "host/cli/options.h"
#include "host/guests/access/access_options.h"

OptionGroup *guest_options_group(GuestOptions *options);

// For a command that works on a file: only the options that give guests' files.
OptionGroup *guest_options_file_group(GuestOptions *options);
