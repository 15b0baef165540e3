// What is known to be damaged in a recording's window. block_reader.h says how it is got around.
#pragma once

#include "host/recording/recording.h"

typedef struct {
    const char *path;     // of the file, where the recording has several
    const Series *series; // whose rows are missing; NULL if the rest of the file made up for all
    int64_t length_ns;
    int64_t first_ns;
} Damage;

// Of Damage.
GArray *recording_list_damage(Recording *recording);
