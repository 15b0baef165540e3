#include "host/recording/tally.h"

#include <string.h>

enum {
    FIRST_CAPACITY = 16
};

// Rows lie side by side, with no allocation each: a host's hour is millions of additions.
struct Tally {
    const SeriesColumn *columns;
    unsigned width;
    unsigned key_count;
    int64_t *rows;
    size_t count;
    size_t capacity; // a power of two
    uint32_t *slots; // twice the capacity, probed linearly: a row's index plus one
};

Tally *tally_new(const Series *series)
{
    Tally *tally = g_new0(Tally, 1);
    tally->columns = series->columns;
    tally->width = series_width(series);
    tally->key_count = series_key_count(series);
    tally->capacity = FIRST_CAPACITY;
    tally->rows = g_new(int64_t, tally->capacity * tally->width);
    tally->slots = g_new0(uint32_t, 2 * tally->capacity);
    return tally;
}

void tally_free(Tally *tally)
{
    g_free(tally->rows);
    g_free(tally->slots);
    g_free(tally);
}

static bool have_same_keys(const Tally *tally, const int64_t *a, const int64_t *b)
{
    for (unsigned i = 0; i < tally->key_count; i++)
        if (a[i] != b[i])
            return false;
    return true;
}

// The slot of the row with these keys, or the empty one where it belongs.
static uint32_t *find_slot(const Tally *tally, const int64_t *row)
{
    uint64_t hash = 0;
    for (unsigned i = 0; i < tally->key_count; i++)
        hash = (hash + (hash >> 29) + (uint64_t)row[i]) * UINT64_C(0x9e3779b97f4a7c15);

    for (size_t at = hash >> 32;; at++) {
        uint32_t *slot = &tally->slots[at & (2 * tally->capacity - 1)];
        if (!*slot || have_same_keys(tally, tally_row(tally, *slot - 1), row))
            return slot;
    }
}

static void grow(Tally *tally)
{
    tally->capacity *= 2;
    tally->rows = g_renew(int64_t, tally->rows, tally->capacity * tally->width);
    g_free(tally->slots);
    tally->slots = g_new0(uint32_t, 2 * tally->capacity);
    for (size_t i = 0; i < tally->count; i++)
        *find_slot(tally, tally_row(tally, i)) = i + 1;
}

static Figure add_figures(ColumnKind kind, Figure a, Figure b)
{
    if (kind == COLUMN_PEAK || a < 0 || b < 0)
        return MAX(a, b);
    return a > INT64_MAX - b ? INT64_MAX : a + b;
}

void tally_add(Tally *tally, const int64_t *row)
{
    if (tally->count == tally->capacity)
        grow(tally);

    uint32_t *slot = find_slot(tally, row);
    if (!*slot) {
        memcpy(tally->rows + tally->count * tally->width, row, tally->width * sizeof(*row));
        *slot = ++tally->count;
        return;
    }
    int64_t *sums = tally->rows + (size_t)(*slot - 1) * tally->width;
    for (unsigned i = tally->key_count; i < tally->width; i++)
        sums[i] = add_figures(tally->columns[i].kind, sums[i], row[i]);
}

void tally_add_all(Tally *tally, const Tally *other)
{
    for (size_t i = 0; i < other->count; i++)
        tally_add(tally, tally_row(other, i));
}

void tally_add_difference(Tally *tally, const Tally *whole, const Tally *part)
{
    for (size_t i = 0; i < whole->count; i++) {
        int64_t row[SERIES_MAX_COLUMNS];
        memcpy(row, tally_row(whole, i), whole->width * sizeof(*row));
        uint32_t slot = *find_slot(part, row);
        bool is_left = !slot;
        for (unsigned column = whole->key_count; slot && column < whole->width; column++) {
            if (whole->columns[column].kind == COLUMN_PEAK)
                continue; // the whole's is all that is known of it
            if (row[column] > 0)
                row[column] -= CLAMP(tally_row(part, slot - 1)[column], 0, row[column]);
            is_left |= row[column] > 0;
        }
        if (is_left)
            tally_add(tally, row);
    }
}

void tally_clear(Tally *tally)
{
    memset(tally->slots, 0, 2 * tally->capacity * sizeof(*tally->slots));
    tally->count = 0;
}

unsigned tally_width(const Tally *tally)
{
    return tally->width;
}

size_t tally_count(const Tally *tally)
{
    return tally->count;
}

const int64_t *tally_row(const Tally *tally, size_t index)
{
    return tally->rows + index * tally->width;
}

// A row on its way through the sort.
typedef struct {
    uint64_t key; // in the column at hand, less the least
    uint32_t index;
} Ticket;

// Gives the tickets their keys, and returns the largest.
static uint64_t read_column(const Tally *tally, unsigned column, Ticket *tickets)
{
    int64_t least = INT64_MAX;
    for (size_t i = 0; i < tally->count; i++)
        least = MIN(least, tally_row(tally, i)[column]);
    uint64_t largest = 0;
    for (size_t i = 0; i < tally->count; i++) {
        tickets[i].key = (uint64_t)tally_row(tally, tickets[i].index)[column] - (uint64_t)least;
        largest = MAX(largest, tickets[i].key);
    }
    return largest;
}

static void sort_by_byte(const Ticket *from, Ticket *to, size_t count, unsigned shift)
{
    size_t starts[UINT8_MAX + 2] = { 0 };
    for (size_t i = 0; i < count; i++)
        starts[(uint8_t)(from[i].key >> shift) + 1]++;
    for (unsigned byte = 0; byte < UINT8_MAX; byte++)
        starts[byte + 1] += starts[byte];
    for (size_t i = 0; i < count; i++)
        to[starts[(uint8_t)(from[i].key >> shift)]++] = from[i];
}

// Moves each row to where its ticket is, one cycle at a time.
static void follow_tickets(Tally *tally, Ticket *tickets)
{
    size_t row_bytes = tally->width * sizeof(int64_t);
    for (size_t first = 0; first < tally->count; first++) {
        int64_t displaced[SERIES_MAX_COLUMNS];
        memcpy(displaced, tally_row(tally, first), row_bytes);
        for (size_t at = first, from; (from = tickets[at].index) != at; at = from) {
            memcpy(tally->rows + at * tally->width,
                   from == first ? displaced : tally_row(tally, from), row_bytes);
            tickets[at].index = at;
        }
    }
}

// By radix, since keys are small numbers: most columns take one pass or two.
void tally_sort(Tally *tally)
{
    g_autofree Ticket *tickets = g_new(Ticket, tally->count);
    g_autofree Ticket *spare = g_new(Ticket, tally->count);
    for (size_t i = 0; i < tally->count; i++)
        tickets[i].index = i;
    for (unsigned column = tally->key_count; column-- > 0;) {
        uint64_t largest = read_column(tally, column, tickets);
        for (unsigned shift = 0; shift < 64 && largest >> shift; shift += 8) {
            Ticket *sorted = spare;
            sort_by_byte(tickets, sorted, tally->count, shift);
            spare = tickets;
            tickets = sorted;
        }
    }
    follow_tickets(tally, tickets);
}

size_t tally_find(const Tally *tally, int64_t key)
{
    size_t low = 0, high = tally->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (tally_row(tally, middle)[0] < key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
