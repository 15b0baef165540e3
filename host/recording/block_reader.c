#include "host/recording/block_reader.h"

#include "host/recording/block.h"

extern const char blocks_sql[];

typedef struct {
    unsigned blocks;
    int64_t length_ns;
    int64_t first_ns;
} Loss;

struct BlockReader {
    sqlite3 *database;
    sqlite3_stmt *fetch;
    sqlite3_stmt *listing;
    GHashTable *damaged; // the ids of blocks

    Span window;
    bool is_checked;
    bool is_checked_over_time[SERIES_COUNT];
    bool has_mended;
    GHashTable *lost; // the ids of the blocks in `losses`
    Loss losses[SERIES_COUNT];
};

BlockReader *block_reader_new(sqlite3 *database)
{
    BlockReader *reader = g_new(BlockReader, 1);
    *reader = (BlockReader){ database, .damaged = g_hash_table_new(NULL, NULL),
                             .lost = g_hash_table_new(NULL, NULL) };
    return reader;
}

void block_reader_free(BlockReader *reader)
{
    sqlite3_finalize(reader->fetch);
    sqlite3_finalize(reader->listing);
    g_hash_table_unref(reader->damaged);
    g_hash_table_unref(reader->lost);
    g_free(reader);
}

void block_reader_set_window(BlockReader *reader, Span window)
{
    g_hash_table_remove_all(reader->lost);
    *reader = (BlockReader){ reader->database, reader->fetch, reader->listing,
                             reader->damaged,  window,        .lost = reader->lost };
}

// It reads only the index, so a damaged page of blocks does not stop it.
static int run_listing(sqlite3_stmt *query, SeriesId series, Span span, bool uses_rollups,
                       GArray *blocks)
{
    sqlite3_bind_int(query, 1, series);
    sqlite3_bind_int64(query, 2, span.start_ns);
    sqlite3_bind_int64(query, 3, span.end_ns);
    sqlite3_bind_int(query, 4, uses_rollups);
    g_array_set_size(blocks, 0);
    while (sqlite3_step(query) == SQLITE_ROW) {
        StoredBlock block = { sqlite3_column_int64(query, 0),
                              series,
                              sqlite3_column_int(query, 1),
                              { sqlite3_column_int64(query, 2), sqlite3_column_int64(query, 3) } };
        g_array_append_val(blocks, block);
    }
    return sqlite3_reset(query);
}

static int list(BlockReader *reader, const char *sql, SeriesId series, Span span, GArray *blocks)
{
    g_autoptr(sqlite3_stmt) query = NULL;
    return sqlite3_prepare_v2(reader->database, sql, -1, &query, NULL)
               ?: run_listing(query, series, span, false, blocks);
}

int block_reader_list(BlockReader *reader, SeriesId series, bool uses_rollups, GArray *blocks)
{
    if (!reader->listing &&
        sqlite3_prepare_v2(reader->database, blocks_sql, -1, &reader->listing, NULL) != SQLITE_OK)
        return sqlite3_errcode(reader->database);
    return run_listing(reader->listing, series, reader->window, uses_rollups, blocks);
}

static GArray *new_list(void)
{
    return g_array_new(false, false, sizeof(StoredBlock));
}

// A block with no length holds what came after the last interval, which no roll-up has.
static int list_parts(BlockReader *reader, const StoredBlock *rollup, GArray *parts)
{
    return list(reader,
                "SELECT rowid, is_rollup, start_ns, end_ns FROM main.block WHERE series = ?1"
                " AND is_rollup = 0 AND start_ns >= ?2 AND start_ns < ?3 AND end_ns <= ?3",
                rollup->series, rollup->span, parts);
}

static int list_rollup(BlockReader *reader, const StoredBlock *part, GArray *rollups)
{
    return list(reader,
                "SELECT rowid, is_rollup, start_ns, end_ns FROM main.block WHERE series = ?1"
                " AND is_rollup = 1 AND start_ns <= ?2 AND end_ns > ?2 AND end_ns >= ?3 LIMIT 1",
                part->series, part->span, rollups);
}

// Returns SQLITE_CORRUPT, and adds nothing, if the block is damaged.
static int unpack(BlockReader *reader, const StoredBlock *block, Tally *tally)
{
    if (g_hash_table_contains(reader->damaged, GSIZE_TO_POINTER(block->id)))
        return SQLITE_CORRUPT;
    if (!reader->fetch &&
        sqlite3_prepare_v2(reader->database, "SELECT rows FROM main.block WHERE rowid = ?", -1,
                           &reader->fetch, NULL) != SQLITE_OK)
        return sqlite3_errcode(reader->database);

    sqlite3_bind_int64(reader->fetch, 1, block->id);
    int status = sqlite3_step(reader->fetch);
    const uint8_t *data = sqlite3_column_blob(reader->fetch, 0);
    size_t size = sqlite3_column_bytes(reader->fetch, 0);
    bool is_sound = tally ? block_unpack(data, size, tally) : block_is_sound(data, size);
    sqlite3_reset(reader->fetch);
    if (is_sound)
        return SQLITE_OK;
    if (status != SQLITE_ROW && status != SQLITE_DONE && status != SQLITE_CORRUPT)
        return status;
    g_hash_table_add(reader->damaged, GSIZE_TO_POINTER(block->id));
    return SQLITE_CORRUPT;
}

static int lose(BlockReader *reader, const StoredBlock *block)
{
    Loss *loss = &reader->losses[block->series];
    if (g_hash_table_add(reader->lost, GSIZE_TO_POINTER(block->id))) {
        loss->first_ns =
            loss->blocks++ ? MIN(loss->first_ns, block->span.start_ns) : block->span.start_ns;
        loss->length_ns += block->span.end_ns - block->span.start_ns;
    }
    return SQLITE_OK;
}

static int add_parts(BlockReader *reader, const StoredBlock *rollup, Tally *tally)
{
    g_autoptr(GArray) parts = new_list();
    int status = list_parts(reader, rollup, parts);
    if (status == SQLITE_OK && !parts->len)
        return SQLITE_CORRUPT;
    for (guint i = 0; status == SQLITE_OK && i < parts->len; i++)
        status = block_reader_add(reader, &g_array_index(parts, StoredBlock, i), tally);
    return status;
}

static int add_remainder(BlockReader *reader, const StoredBlock *block, Tally *tally)
{
    g_autoptr(GArray) found = new_list();
    if (list_rollup(reader, block, found) != SQLITE_OK || !found->len)
        return SQLITE_CORRUPT;
    StoredBlock rollup = g_array_index(found, StoredBlock, 0);
    g_autoptr(Tally) whole = tally ? tally_new(series_get(block->series)) : NULL;
    g_autoptr(Tally) others = tally ? tally_new(series_get(block->series)) : NULL;
    int status = unpack(reader, &rollup, whole);
    if (status == SQLITE_OK)
        status = list_parts(reader, &rollup, found);
    for (guint i = 0; status == SQLITE_OK && i < found->len; i++)
        if (g_array_index(found, StoredBlock, i).id != block->id)
            status = unpack(reader, &g_array_index(found, StoredBlock, i), others);
    if (status == SQLITE_OK && tally)
        tally_add_difference(tally, whole, others);
    return status;
}

int block_reader_add(BlockReader *reader, const StoredBlock *block, Tally *tally)
{
    int status = unpack(reader, block, tally);
    if (status != SQLITE_CORRUPT)
        return status;
    status = (block->is_rollup ? add_parts : add_remainder)(reader, block, tally);
    reader->has_mended |= status == SQLITE_OK;
    return status == SQLITE_CORRUPT ? lose(reader, block) : status;
}

// A transaction that has met a damaged page may write nothing more, not even temporary tables. So
// we look outside of it, while an unfinished statement holds on to the file as it was.
static void check_series(BlockReader *reader, SeriesId first, SeriesId end, bool uses_rollups)
{
    sqlite3 *database = reader->database;
    g_autoptr(sqlite3_stmt) hold = NULL;
    sqlite3_prepare_v2(database, "SELECT 1 FROM main.sqlite_schema", -1, &hold, NULL);
    bool has_left = sqlite3_db_readonly(database, "main") == 1 &&
                    sqlite3_step(hold) == SQLITE_ROW &&
                    sqlite3_exec(database, "COMMIT", NULL, NULL, NULL) == SQLITE_OK;

    // Any other fault is left for the query that meets it.
    g_autoptr(GArray) blocks = new_list();
    for (SeriesId id = first; id < end; id++) {
        block_reader_list(reader, id, uses_rollups, blocks);
        for (guint i = 0; i < blocks->len; i++)
            block_reader_add(reader, &g_array_index(blocks, StoredBlock, i), NULL);
    }
    if (has_left)
        sqlite3_exec(database, "BEGIN", NULL, NULL, NULL);
}

void block_reader_check_over_time(BlockReader *reader, SeriesId series)
{
    if (!reader->is_checked_over_time[series])
        check_series(reader, series, series + 1, false);
    reader->is_checked_over_time[series] = true;
}

bool block_reader_has_losses(BlockReader *reader)
{
    if (!reader->is_checked)
        check_series(reader, 0, SERIES_COUNT, true);
    reader->is_checked = true;
    return g_hash_table_size(reader->lost) > 0;
}

void block_reader_list_damage(BlockReader *reader, const char *path, int64_t shift_ns,
                              GArray *damage)
{
    if (!block_reader_has_losses(reader) && reader->has_mended)
        g_array_append_vals(damage, &(Damage){ path }, 1);
    for (SeriesId id = 0; id < SERIES_COUNT; id++) {
        const Loss *loss = &reader->losses[id];
        Damage lost = { path, series_get(id), loss->length_ns, loss->first_ns + shift_ns };
        if (loss->blocks)
            g_array_append_val(damage, lost);
    }
}
