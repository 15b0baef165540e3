// The names that a JIT compiler leaves for its code in /tmp/perf-PID.map, as lines of "START SIZE
// NAME". Where code has been replaced the later line holds.
#pragma once

#include "symbols/error.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct JitMap JitMap;

JitMap *jit_map_new(void);
void jit_map_free(JitMap *map);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(JitMap, jit_map_free)

// Reads what the file has gained since the last call. NAME is for messages.
bool jit_map_update(JitMap *map, int fd, const char *name, GError **error);

// The name of the code at ADDRESS, or NULL. Lines have no times, so it is also NULL where code was
// replaced between the last two readings. Names stay in the file, so FD is the one last read.
char *jit_map_find(const JitMap *map, int fd, uint64_t address);
