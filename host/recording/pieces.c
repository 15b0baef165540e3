#include "host/recording/pieces.h"

extern const char periods_sql[];

// No detail period of several intervals is longer.
#define MAX_PERIOD_NS (60 * NS_PER_S)

typedef struct {
    Span span;
    sqlite3 *database;
    const Renumbering *renumbering;
    const char *path;
    BlockReader *blocks;
} Piece;

struct Pieces {
    GArray *all;
    Span window;
    unsigned first, end; // those in the window
};

#define FOR_EACH_IN_WINDOW(piece, pieces)                                                          \
    for (Piece *piece = (Piece *)(pieces)->all->data + (pieces)->first;                            \
         piece < (Piece *)(pieces)->all->data + (pieces)->end; piece++)

static void piece_clear(void *piece)
{
    block_reader_free(((Piece *)piece)->blocks);
}

Pieces *pieces_new(void)
{
    Pieces *pieces = g_new0(Pieces, 1);
    pieces->all = g_array_sized_new(false, false, sizeof(Piece), 1);
    g_array_set_clear_func(pieces->all, piece_clear);
    return pieces;
}

void pieces_free(Pieces *pieces)
{
    g_array_unref(pieces->all);
    g_free(pieces);
}

void pieces_append(Pieces *pieces, Span span, sqlite3 *database, const Renumbering *renumbering,
                   const char *path)
{
    Piece piece = { span, database, renumbering, path, block_reader_new(database) };
    g_array_append_val(pieces->all, piece);
}

static Piece *piece_at(const Pieces *pieces, unsigned index)
{
    return &g_array_index(pieces->all, Piece, index);
}

// The part of SPAN that lies in the piece, in the time of its file.
static Span span_in_file(const Piece *piece, Span span)
{
    return span_shift(span_intersect(span, piece->span), -piece->renumbering->shift_ns);
}

void pieces_set_window(Pieces *pieces, Span window)
{
    unsigned first = 0, count = pieces->all->len;
    while (first < count && piece_at(pieces, first)->span.end_ns <= window.start_ns)
        first++;
    unsigned end = MIN(first + 1, count);
    while (end < count && piece_at(pieces, end)->span.start_ns < window.end_ns)
        end++;
    *pieces = (Pieces){ pieces->all, window, first, end };
    FOR_EACH_IN_WINDOW(piece, pieces)
    block_reader_set_window(piece->blocks, span_in_file(piece, window));
}

int64_t pieces_duration_ns(const Pieces *pieces)
{
    int64_t duration_ns = 0;
    FOR_EACH_IN_WINDOW(piece, pieces)
    duration_ns += span_length_ns(span_intersect(pieces->window, piece->span));
    return duration_ns;
}

Span pieces_first_gap(const Pieces *pieces)
{
    for (unsigned i = pieces->first + 1; i < pieces->end; i++) {
        Span gap = { piece_at(pieces, i - 1)->span.end_ns, piece_at(pieces, i)->span.start_ns };
        if (span_length_ns(gap) > 0)
            return gap;
    }
    return (Span){ 0 };
}

int pieces_list(Pieces *pieces, SeriesId series, bool uses_rollups, GArray *blocks)
{
    g_autoptr(GArray) own = g_array_new(false, false, sizeof(StoredBlock));
    g_array_set_size(blocks, 0);
    for (unsigned index = pieces->first; index < pieces->end; index++) {
        const Piece *piece = piece_at(pieces, index);
        int status = block_reader_list(piece->blocks, series, uses_rollups, own);
        if (status != SQLITE_OK)
            return status;
        for (unsigned i = 0; i < own->len; i++) {
            StoredBlock block = g_array_index(own, StoredBlock, i);
            block.piece = index;
            block.span = span_shift(block.span, piece->renumbering->shift_ns);
            g_array_append_val(blocks, block);
        }
    }
    return SQLITE_OK;
}

int pieces_add(Pieces *pieces, const StoredBlock *block, Tally *tally)
{
    const Piece *piece = piece_at(pieces, block->piece);
    const Series *series = series_get(block->series);
    StoredBlock own = *block;
    own.span = span_shift(own.span, -piece->renumbering->shift_ns);
    if (!renumbering_changes(piece->renumbering, series))
        return block_reader_add(piece->blocks, &own, tally);

    g_autoptr(Tally) rows = tally_new(series);
    int status = block_reader_add(piece->blocks, &own, rows);
    renumbering_add_rows(piece->renumbering, series, rows, tally);
    return status;
}

int pieces_sum(Pieces *pieces, SeriesId series, Tally *tally)
{
    g_autoptr(GArray) blocks = g_array_new(false, false, sizeof(StoredBlock));
    int status = pieces_list(pieces, series, true, blocks);
    for (unsigned i = 0; status == SQLITE_OK && i < blocks->len; i++)
        status = pieces_add(pieces, &g_array_index(blocks, StoredBlock, i), tally);
    return status;
}

void pieces_check_over_time(Pieces *pieces, SeriesId series)
{
    FOR_EACH_IN_WINDOW(piece, pieces)
    block_reader_check_over_time(piece->blocks, series);
}

bool pieces_have_losses(Pieces *pieces)
{
    bool have_losses = false;
    FOR_EACH_IN_WINDOW(piece, pieces)
    have_losses |= block_reader_has_losses(piece->blocks);
    return have_losses;
}

void pieces_list_damage(Pieces *pieces, GArray *damage)
{
    FOR_EACH_IN_WINDOW(piece, pieces)
    block_reader_list_damage(piece->blocks, piece->path, piece->renumbering->shift_ns, damage);
}

static int list_periods_of(const Piece *piece, Span span, GArray *periods)
{
    g_autoptr(sqlite3_stmt) intervals = NULL;
    int status = sqlite3_prepare_v2(piece->database, periods_sql, -1, &intervals, NULL);
    if (status != SQLITE_OK)
        return status;
    int64_t detail = 0;
    for (SeriesId id = 0; id < SERIES_COUNT; id++)
        detail |= (int64_t)series_get(id)->is_detail << id;
    Span wanted = span_in_file(piece, span), whole = span_in_file(piece, piece->span);
    sqlite3_bind_int64(intervals, 1, detail);
    sqlite3_bind_int64(intervals, 2, MAX(wanted.start_ns - MAX_PERIOD_NS, whole.start_ns));

    Span period = { UNKNOWN, UNKNOWN };
    while (period.end_ns < wanted.end_ns && (status = sqlite3_step(intervals)) == SQLITE_ROW) {
        Span interval = { sqlite3_column_int64(intervals, 0), sqlite3_column_int64(intervals, 1) };
        if (period.start_ns == UNKNOWN)
            period.start_ns = MAX(interval.start_ns, period.end_ns);
        if (!sqlite3_column_int(intervals, 2) || interval.end_ns <= period.start_ns)
            continue;
        period.end_ns = interval.end_ns;
        Span own = span_shift(span_intersect(period, whole), piece->renumbering->shift_ns);
        if (span_overlaps(period, wanted))
            g_array_append_val(periods, own);
        period.start_ns = UNKNOWN;
    }
    return status == SQLITE_ROW || status == SQLITE_DONE ? SQLITE_OK : status;
}

int pieces_list_periods(Pieces *pieces, Span span, GArray *periods)
{
    int status = SQLITE_OK;
    for (unsigned i = 0; status == SQLITE_OK && i < pieces->all->len; i++)
        if (span_overlaps(piece_at(pieces, i)->span, span))
            status = list_periods_of(piece_at(pieces, i), span, periods);
    return status;
}
