// Shows the packed series of a recording as SQL tables (see recording.h).
#pragma once

#include "host/recording/recording.h"

typedef struct SeriesTables SeriesTables;

// Close the database before freeing the tables.
SeriesTables *series_tables_new(sqlite3 *database);
void series_tables_free(SeriesTables *tables);

// No statement may be running.
void series_tables_set_window(SeriesTables *tables, Span window);
