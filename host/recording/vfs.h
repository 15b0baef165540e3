// Makes SQLite, which knows only paths, reach a database and its side files by the rules of
// safe_path.h.
#pragma once

#include "host/recording/safe_path.h"

#include <sqlite3.h>

// After a kill these hold a recording's last moments.
#define SIDE_FILE_SUFFIXES "-wal", "-shm", "-journal"

// As sqlite3_open_v2(), with OPTIONS as in a URI's query. PLACE must outlive the connection.
int vfs_open(const Place *place, const char *options, sqlite3 **database);
