#pragma once

#include "host/resolve/code_files.h"

// Unwinds the round's stacks, each process's together, and marks every job done.
void unwinding_run(CodeFiles *files, const Round *round);
