#include "host/recording/tally.h"

#include <stdlib.h>
#include <string.h>

enum {
    FIRST_CAPACITY = 16
};

// Rows lie side by side, with no allocation each: a host's hour is millions of additions.
struct Tally {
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

static int compare_keys(const void *left, const void *right, void *key_count)
{
    const int64_t *a = left, *b = right;
    for (unsigned i = 0; i < *(unsigned *)key_count; i++)
        if (a[i] != b[i])
            return a[i] < b[i] ? -1 : 1;
    return 0;
}

// The slot of the row with these keys, or the empty one where it belongs.
static uint32_t *find_slot(Tally *tally, const int64_t *row)
{
    uint64_t hash = 0;
    for (unsigned i = 0; i < tally->key_count; i++)
        hash = (hash + (hash >> 29) + (uint64_t)row[i]) * UINT64_C(0x9e3779b97f4a7c15);

    for (size_t at = hash >> 32;; at++) {
        uint32_t *slot = &tally->slots[at & (2 * tally->capacity - 1)];
        if (!*slot || !compare_keys(tally_row(tally, *slot - 1), row, &tally->key_count))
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

static Figure add_figures(Figure a, Figure b)
{
    if (a < 0 || b < 0)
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
        sums[i] = add_figures(sums[i], row[i]);
}

void tally_add_all(Tally *tally, const Tally *other)
{
    for (size_t i = 0; i < other->count; i++)
        tally_add(tally, tally_row(other, i));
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

void tally_sort(Tally *tally)
{
    qsort_r(tally->rows, tally->count, tally->width * sizeof(int64_t), compare_keys,
            &tally->key_count);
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
