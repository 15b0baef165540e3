// Makes one recording of the files that runs of `serve` left. Its time starts with the first run's,
// and has gaps between runs. A tenant that outlived a restart is one tenant. The table `overlap`
// (start_ns, end_ns) has the times that two runs claim, since the wall clock was set back.
//
// The small tables are copied into memory. Blocks and code are read from the files when asked for.
#pragma once

#include "host/recording/pieces.h"

typedef struct Join Join;

// Takes over FILES, of Recording. Where they overlap, a later one in the list stands in for those
// intervals of earlier ones that it covers wholly, so list them from the coarsest to the finest.
// It adds to PIECES, and tells in WARNINGS of FAULTS and of what it could not read itself.
Join *join_new(GPtrArray *files, const GPtrArray *faults, Pieces *pieces, GPtrArray *warnings);

// Free the pieces and close the database first.
void join_free(Join *join);

// The caller takes it over.
sqlite3 *join_database(const Join *join);
