// Unwinds stacks of the host's processes through their regions and files.
#pragma once

#include "host/resolve/code_files.h"

// Unwinds the batch's stacks, and marks every job done. Once MAX_FAILURES files have broken a
// limit, no more tables are read. Returns how many did.
unsigned unwinding_run(CodeFiles *files, const Batch *batch, unsigned max_failures);
