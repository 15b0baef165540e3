#pragma once

#include "host/resolve/code_files.h"

// Unwinds the batch's stacks, each process's together, and marks every job done. Once
// MAX_FAILURES batches have broken a limit, the rest get no result. Returns how many did.
unsigned unwinding_run(CodeFiles *files, const Batch *batch, unsigned max_failures);
