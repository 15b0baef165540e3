// Copies rows of a table of schema.sql, from a recording of any format into a database of ours.
#pragma once

#include "host/recording/recording.h"
#include "host/recording/renumbering.h"

// The tables of TARGET, in the order of schema.sql, that are neither `meta` nor about intervals or
// code. Free the result with g_strfreev().
char **table_copy_list_plain(sqlite3 *target);

// The tables of sampled code. A row of one refers only to those that follow it.
extern const char *const code_tables[];

// The columns of TABLE, as in "[id],[name]".
char *table_copy_list_columns(sqlite3 *target, const char *table);

typedef struct {
    const char *table;
    const char *choice;             // what follows FROM TABLE, such as a WHERE; may be NULL
    const char *verb;               // INSERT OR IGNORE, if it is NULL
    const char *on_conflict;        // an upsert clause; may be NULL
    const Renumbering *renumbering; // may be NULL
    const char *columns;            // what to select in place of the table's own; may be NULL
} TableCopy;

// A fault of TARGET's is RECORDING_ERROR_UNWRITTEN.
bool table_copy(const TableCopy *copy, Recording *source, sqlite3 *target, GError **error);

// Sets ERROR to that, from the last fault of TARGET, and returns false.
bool table_copy_fail(sqlite3 *target, GError **error);
