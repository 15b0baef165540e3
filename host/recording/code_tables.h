// Shows the processes, stacks, frames and modules of several files as one set of tables. They are
// most of a recording and few of their rows are ever read, so they stay where they are.
#pragma once

#include "host/recording/recording.h"
#include "host/recording/renumbering.h"

// One of the files of a joined recording.
typedef struct {
    Recording *recording;
    const Renumbering *renumbering; // of its run
} Part;

// Replaces those tables of DATABASE. Where PARTS share a row, the first one's is shown. Close
// DATABASE before the parts. After a fault the tables are there too, and lack what could not be
// read.
bool code_tables_define(sqlite3 *database, const GArray *parts, GError **error);
