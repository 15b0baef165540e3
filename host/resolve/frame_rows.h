// Writes the rows that give a frame its name. Any thread may.
#pragma once

#include "host/recording/recording.h"
#include "host/recording/writer.h"

typedef struct {
    RowId tenant;
    const char *name; // NULL for the last part of the path
    const char *path;
    const char *build_id;
    const char *boot_id;
} ModuleRow;

// Adds a module, and returns its id.
RowId module_row_add(Writer *writer, const ModuleRow *module);

typedef struct {
    RowId frame;
    RowId module;
    Figure file_offset;
    const char *function; // NULL if unknown
    char *const *inlined; // outermost first, ending with NULL; or NULL
    bool is_inferred;
    uint32_t distance; // from the start of a function that has no name; 0 if unknown
} FrameName;

void frame_row_name(Writer *writer, const FrameName *name);

// The same in a finished recording.
bool frame_row_change(Recording *recording, const FrameName *name, GError **error);

// What the `quality` view calls the frames that got no name.
#define UNNAMED_ADDRESSES "unnamed_addresses"
