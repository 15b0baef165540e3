// The commands, each defined in the file of its name.
#pragma once

#include "host/cli/cli.h"

extern const Command record_command;
