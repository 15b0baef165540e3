// On a large host a tenant's memory is read only every few minutes, so a short window has no
// figures for most. This keeps the latest of each.
#pragma once

#include "host/analysis/analysis.h"

typedef struct RecentMemory RecentMemory;

RecentMemory *recent_memory_new(void);
void recent_memory_free(RecentMemory *recent);

// Takes in the readings of the five minutes up to END_NS, as far as they can be read, and forgets
// all others. It moves the window.
void recent_memory_read(RecentMemory *recent, Recording *recording, int64_t end_ns);

// Gives them to the rows of an overview that have none.
void recent_memory_fill(const RecentMemory *recent, Table *overview);
