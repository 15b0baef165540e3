// What marks a SQLite file as a recording, for the writer and the reader.
#pragma once

#include "host/recording/field.h"

#include <sqlite3.h>

#define FORMAT_APPLICATION_ID 0x76707266 // "vprf"
#define FORMAT_VERSION 2

// A recording in memory is a database that the connections of one process share by this name.
#define MEMORY_LOCATION_PREFIX "file:/virtprof-in-memory-"

static inline int field_bind(const Field *field, sqlite3_stmt *statement, int index)
{
    if (field->is_number)
        return sqlite3_bind_int64(statement, index, field->number);
    return sqlite3_bind_text(statement, index, field->text, -1, SQLITE_TRANSIENT);
}
