// Reads the blocks that make up a window, and gets around those that are damaged: a roll-up is
// replaced by its blocks, and a block by its roll-up less the other blocks. What is still missing
// is left out, and told of. Results are SQLite's codes.
#pragma once

#include "host/recording/damage.h"
#include "host/recording/tally.h"

typedef struct BlockReader BlockReader;

typedef struct {
    int64_t id;
    SeriesId series;
    bool is_rollup;
    Span span;
    unsigned piece; // for pieces.h
} StoredBlock;

// Free it before closing the database.
BlockReader *block_reader_new(sqlite3 *database);
void block_reader_free(BlockReader *reader);

void block_reader_set_window(BlockReader *reader, Span window);

// Fills BLOCKS, of StoredBlock, with the window's blocks of SERIES, in order. With USES_ROLLUPS,
// roll-ups stand in for the blocks that they cover.
int block_reader_list(BlockReader *reader, SeriesId series, bool uses_rollups, GArray *blocks);

// Adds the rows of BLOCK to TALLY. With no TALLY, it only finds out whether they can be had.
int block_reader_add(BlockReader *reader, const StoredBlock *block, Tally *tally);

// Looks for damage in the blocks of SERIES that roll-ups cover, too.
void block_reader_check_over_time(BlockReader *reader, SeriesId series);

// Whether any of the window's sums, or of the blocks that have been asked for, lacks something.
bool block_reader_has_losses(BlockReader *reader);

// Adds the same to DAMAGE, of Damage, with that PATH and with its times moved by SHIFT_NS.
void block_reader_list_damage(BlockReader *reader, const char *path, int64_t shift_ns,
                              GArray *damage);
