// Names the frames of the host's kernel, its modules and its BPF programs.
#pragma once

#include "host/resolve/jobs.h"

typedef struct KernelSymbols KernelSymbols;

KernelSymbols *kernel_symbols_new(void);
void kernel_symbols_free(KernelSymbols *names);

// Returns whether any frame is left for a later batch.
bool kernel_symbols_run(KernelSymbols *names, const Batch *batch);
