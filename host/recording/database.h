// Opens a file that claims to be a recording, and says what is wrong with one that is not.
#pragma once

#include "host/recording/safe_path.h"

#include <sqlite3.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(sqlite3, sqlite3_close)

// The result is inside a transaction, so it sees one state of the file. Free PLACE, which is NULL
// for a recording in memory, after closing it.
sqlite3 *database_open(const char *path, bool to_change, Place **place, GError **error);

// Puts the schema in an empty database. Returns SQLite's code.
int database_lay_out(sqlite3 *database);

// An empty recording in memory.
sqlite3 *database_new(void);

// Keeps this process's threads from opening any file until the result is freed. One that came while
// a file and its journal are being replaced could pair the old one with the new.
GRWLockWriterLocker *database_bar_opening(void);

// Copies SOURCE into the empty file at PLACE, and returns that open, with no journal.
sqlite3 *database_copy(sqlite3 *source, const Place *place, GError **error);

// Sets ERROR from the database's last fault, and returns false.
bool database_fail(sqlite3 *database, const char *path, GError **error);
