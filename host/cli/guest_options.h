// The guest options, for every command that collects, imports or symbolizes:
//
//     g_auto(GuestOptions) guests = { 0 };
//     cli_parse(command, &argc, &argv, entries, guest_options_group(&guests), NULL);
#pragma once

#include "host/resolve/guest_options.h"

GOptionGroup *guest_options_group(GuestOptions *options);
