// Shows the packed series of a recording as SQL tables (see recording.h).
#pragma once

#include "host/recording/pieces.h"

typedef struct SeriesTables SeriesTables;

// Close the database before freeing the tables.
SeriesTables *series_tables_new(sqlite3 *database, Pieces *pieces);
void series_tables_free(SeriesTables *tables);

// Call it when the window of the pieces changes. No statement may be running.
void series_tables_forget_sums(SeriesTables *tables);
