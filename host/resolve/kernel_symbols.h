// Names the frames of the host's kernel, its modules and its BPF programs.
#pragma once

#include "host/resolve/jobs.h"

typedef struct KernelNames KernelNames;

KernelNames *kernel_names_new(void);
void kernel_names_free(KernelNames *names);

// Returns whether any frame is left for a later round.
bool kernel_names_run(KernelNames *names, const Round *round);
