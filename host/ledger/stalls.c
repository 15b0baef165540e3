#include "host/ledger/stalls.h"

#include "host/ledger/machine.h"

// An interval lists this many new stalls. A tenant with STALLS_PER_TENANT open ones gets no more
// listed until they end, or a frozen container's threads would in time all have rows.
enum {
    STALLS_PER_INTERVAL = 128,
    STALLS_PER_TENANT = 16,
};

// What is kept of a stall that was open at the last flush. It is a piece with no cause.
typedef struct {
    StallPiece piece;
    bool is_listed;
} Entry;

typedef struct {
    const Entry *entries; // in order of time
    size_t count;
    uint64_t start_ns;
    uint64_t told_ns; // how far earlier intervals got
    uint64_t end_ns;
    bool is_over;
    bool is_listed;
} Stall;

// What a tenant has listed.
typedef struct {
    unsigned new_count;
    unsigned open_count;
} Listed;

// The time of all the pieces that are like this one.
typedef struct {
    const StallPiece *piece;
    uint64_t time_ns;
} Share;

struct Stalls {
    Writer *writer;
    StallCallbacks callbacks;
    void *data;
    uint64_t origin_ns;
    GArray *entries;
    Figure unlisted; // below 0 while a listed wait has yet to be counted
};

Stalls *stalls_new(Writer *writer, const StallCallbacks *callbacks, void *data)
{
    Stalls *stalls = g_new(Stalls, 1);
    *stalls =
        (Stalls){ writer, *callbacks, data, .entries = g_array_new(false, false, sizeof(Entry)) };
    return stalls;
}

void stalls_free(Stalls *stalls)
{
    g_array_unref(stalls->entries);
    g_free(stalls);
}

void stalls_open(Stalls *stalls, uint64_t time_ns)
{
    stalls->origin_ns = time_ns;
}

void stalls_add(Stalls *stalls, const StallPiece *piece)
{
    g_array_append_vals(stalls->entries, &(Entry){ *piece }, 1);
}

void stalls_count_waits(Stalls *stalls, Figure count)
{
    stalls->unlisted += count;
}

// Choosing

static int compare(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static int compare_stalls(const StallPiece *a, const StallPiece *b)
{
    return compare(a->slot, b->slot) ?: compare(a->start_ns, b->start_ns);
}

static int by_stall_and_time(const void *left, const void *right)
{
    const StallPiece *a = left, *b = right;
    return compare_stalls(a, b) ?: compare(a->end_ns, b->end_ns);
}

static const StallPiece *last_piece(const Stall *stall)
{
    return &stall->entries[stall->count - 1].piece;
}

// The stall whose entries begin at FIRST.
static Stall join_entries(const Stalls *stalls, const Entry *first, const Entry *end)
{
    uint64_t start_ns = greater(first->piece.start_ns, stalls->origin_ns);
    Stall stall = { first, .start_ns = start_ns, .told_ns = start_ns };
    bool has_news = false;
    for (const Entry *each = first; each < end && !compare_stalls(&each->piece, &first->piece);
         each++) {
        stall.count++;
        stall.end_ns = greater(each->piece.end_ns, start_ns);
        stall.is_over |= each->piece.is_last;
        stall.is_listed |= each->is_listed;
        has_news |= each->piece.cause != NULL;
        if (!each->piece.cause)
            stall.told_ns = stall.end_ns;
    }
    stall.is_over |= !has_news;
    return stall;
}

static int listed_and_longest_first(const void *left, const void *right)
{
    const Stall *a = left, *b = right;
    return compare(b->is_listed, a->is_listed)
               ?: compare(b->end_ns - b->start_ns, a->end_ns - a->start_ns);
}

static Listed *find_listed(GHashTable *tenants, RowId tenant)
{
    Listed *listed = g_hash_table_lookup(tenants, GSIZE_TO_POINTER(tenant));
    if (!listed)
        g_hash_table_insert(tenants, GSIZE_TO_POINTER(tenant), listed = g_new0(Listed, 1));
    return listed;
}

static void choose_stalls(GArray *all)
{
    g_autoptr(GHashTable) tenants = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_array_sort(all, listed_and_longest_first);
    for (unsigned i = 0, new_count = 0; i < all->len && new_count < STALLS_PER_INTERVAL; i++) {
        Stall *stall = &g_array_index(all, Stall, i);
        Listed *listed = find_listed(tenants, last_piece(stall)->victim.tenant);
        if (!stall->is_listed) {
            if (stall->end_ns < stall->start_ns + STALL_NS || stall->end_ns <= stall->told_ns ||
                listed->new_count == STALLS_PER_TENANT ||
                (!stall->is_over && listed->open_count >= STALLS_PER_TENANT))
                continue;
            stall->is_listed = true;
            listed->new_count++;
            new_count++;
        }
        listed->open_count += !stall->is_over;
    }
}

// Rows

static bool has_same_culprit(const StallPiece *a, const StallPiece *b)
{
    return a->culprit == b->culprit && g_str_equal(a->cause, b->cause);
}

static bool has_same_runner(const StallPiece *a, const StallPiece *b)
{
    return a->runner == b->runner;
}

// The largest share of this interval's pieces, or of those with the same culprit as WITHIN.
static Share find_largest_share(const Stall *stall, const StallPiece *within)
{
    g_autoptr(GArray) shares = g_array_new(false, false, sizeof(Share));
    Share largest = { 0 };
    uint64_t from_ns = stall->told_ns;
    for (const Entry *each = stall->entries; each < stall->entries + stall->count; each++) {
        const StallPiece *piece = &each->piece;
        uint64_t time_ns = excess(piece->end_ns, from_ns);
        from_ns += time_ns;
        if (!time_ns || !piece->cause || (within && !has_same_culprit(piece, within)))
            continue;
        unsigned i = 0;
        while (i < shares->len && !(within ? has_same_runner : has_same_culprit)(
                                      piece, g_array_index(shares, Share, i).piece))
            i++;
        if (i == shares->len)
            g_array_append_vals(shares, &(Share){ piece }, 1);
        Share *share = &g_array_index(shares, Share, i);
        share->time_ns += time_ns;
        if (share->time_ns > largest.time_ns)
            largest = *share;
    }
    return largest;
}

static void name_culprit(const Stalls *stalls, const Stall *stall, StallRow *row)
{
    Share share = find_largest_share(stall, NULL);
    const StallPiece *piece = find_largest_share(stall, share.piece).piece;
    if (!piece)
        return;
    row->cause = writer_name(stalls->writer, piece->cause);
    row->culprit = piece->culprit;
    row->stack = piece->stack;
    row->part_ns = (Figure)share.time_ns;
    if (*piece->process)
        row->process = writer_epoch_name(stalls->writer, piece->process);
    if (piece->runner == SLOT_UNKNOWN)
        return;
    row->process = stalls->callbacks.process_name(stalls->data, piece->runner);
    StallSpan span = {
        { row->host_tid, row->began_ns }, piece->runner, stall->told_ns, stall->end_ns
    };
    if (stalls->callbacks.on_span)
        stalls->callbacks.on_span(stalls->data, &span);
}

static void add_row(const Stalls *stalls, const Stall *stall)
{
    const StallPiece *last = last_piece(stall);
    StallRow row = {
        .tenant = last->victim.tenant,
        .host_tid = stalls->callbacks.host_tid(stalls->data, last->slot),
        .began_ns = (Figure)(stall->start_ns - stalls->origin_ns),
        .role = writer_name(stalls->writer, thread_role_name(last->victim.role)),
        .vcpu = last->victim.vcpu,
        .ends = stall->is_over,
        .duration_ns = (Figure)(stall->end_ns - stall->start_ns),
    };
    name_culprit(stalls, stall, &row);
    writer_add(stalls->writer, &row);
}

static void record_stall(Stalls *stalls, const Stall *stall, GArray *open_entries)
{
    Entry last = { *last_piece(stall), stall->is_listed };
    if (stall->is_listed)
        add_row(stalls, stall);
    if (stall->is_over) {
        stalls->unlisted += last.piece.is_block - stall->is_listed;
        return;
    }
    last.piece.cause = NULL;
    g_array_append_val(open_entries, last);
}

void stalls_flush(Stalls *stalls)
{
    g_autoptr(GArray) entries = stalls->entries;
    g_autoptr(GArray) all = g_array_new(false, false, sizeof(Stall));
    stalls->entries = g_array_new(false, false, sizeof(Entry));
    g_array_sort(entries, by_stall_and_time);
    for (unsigned i = 0; i < entries->len;) {
        const Entry *first = &g_array_index(entries, Entry, i);
        Stall stall = join_entries(stalls, first, first + (entries->len - i));
        g_array_append_val(all, stall);
        i += stall.count;
    }
    choose_stalls(all);
    for (unsigned i = 0; i < all->len; i++)
        record_stall(stalls, &g_array_index(all, Stall, i), stalls->entries);
    if (stalls->unlisted > 0)
        writer_count(stalls->writer, "stalls_unlisted", stalls->unlisted);
    stalls->unlisted = MIN(stalls->unlisted, 0);
}
