// Finds the interpreters that sampled processes run. It goes by what a file exports and not by its
// name, so it also finds one that is embedded in another program.
#pragma once

#include "host/resolve/code_files.h"

// On a tenant's thread, once for each file that a stack passes through. It sets FILE's interpreter,
// if it has one. False if the file broke one of the child's limits.
bool interpreter_search_file(const Batch *batch, CodeFile *file, int fd);

// The job's stack passes through a REGION of a FILE that has an interpreter.
void interpreter_report(Naming *naming, const UnwindJob *job, const CodeFile *file,
                        const Region *region);
