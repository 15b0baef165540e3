// QEMU's command line.
#pragma once

#include "mapping/vmm_arguments.h"

// Whether ARGUMENT is -NAME or --NAME.
bool qemu_option_is(const char *argument, const char *name);

// Takes one item off an option's list, in which a doubled comma is a literal one.
char *qemu_option_take_item(const char **list);

// Notes what an option says of the VM's hardware, if anything.
void qemu_option_apply(const char *option, const char *value, VmmArguments *arguments);
