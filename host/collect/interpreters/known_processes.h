// Keeps the BPF map that says which interpreter a process runs.
//
// A process is told of again every few seconds while it is sampled. So nobody has to tell of its
// end: when room is short, those that have long been quiet give way.
#pragma once

#include "host/resolve/found_interpreter.h"

#include <glib.h>
#include <stdbool.h>

struct bpf_map;

typedef struct KnownProcesses KnownProcesses;

KnownProcesses *known_processes_new(const struct bpf_map *map);
void known_processes_free(KnownProcesses *known);

// False if the host or the tenant has too many.
bool known_processes_put(KnownProcesses *known, const FoundInterpreter *found);
