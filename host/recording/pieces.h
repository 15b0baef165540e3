// Where a recording's blocks are. A piece is a stretch of time that comes from one file, so a
// recording of one file has one piece. These calls are those of block_reader.h, over all pieces and
// in the recording's own ids and time.
#pragma once

#include "host/recording/block_reader.h"
#include "host/recording/renumbering.h"

typedef struct Pieces Pieces;

// Free them before closing their databases.
Pieces *pieces_new(void);
void pieces_free(Pieces *pieces);

// Pieces are appended in order, and borrow their arguments. PATH is for warnings, and may be NULL.
void pieces_append(Pieces *pieces, Span span, sqlite3 *database, const Renumbering *renumbering,
                   const char *path);

void pieces_set_window(Pieces *pieces, Span window);

// The time in the window that some piece covers, and the first stretch that none does, if any.
int64_t pieces_duration_ns(const Pieces *pieces);
Span pieces_first_gap(const Pieces *pieces);

int pieces_list(Pieces *pieces, SeriesId series, bool uses_rollups, GArray *blocks);
int pieces_add(Pieces *pieces, const StoredBlock *block, Tally *tally);

// Adds all the window's rows of SERIES to TALLY.
int pieces_sum(Pieces *pieces, SeriesId series, Tally *tally);

void pieces_check_over_time(Pieces *pieces, SeriesId series);
bool pieces_have_losses(Pieces *pieces);
void pieces_list_damage(Pieces *pieces, GArray *damage);

// Adds the detail periods that overlap SPAN to PERIODS, of Span.
int pieces_list_periods(Pieces *pieces, Span span, GArray *periods);
