// The rows of one series, summed by key. A row is an array of the series' columns.
#pragma once

#include "host/recording/series.h"

#include <glib.h>

typedef struct Tally Tally;

Tally *tally_new(const Series *series);
void tally_free(Tally *tally);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Tally, tally_free)

// As in SQL, a sum is unknown only if all its terms are.
void tally_add(Tally *tally, const int64_t *row);
void tally_add_all(Tally *tally, const Tally *other);
void tally_clear(Tally *tally);

// Adds what is left of WHOLE without PART, which was summed into it. Neither may be sorted.
void tally_add_difference(Tally *tally, const Tally *whole, const Tally *part);

unsigned tally_width(const Tally *tally);
size_t tally_count(const Tally *tally);
const int64_t *tally_row(const Tally *tally, size_t index);

// Puts the rows in the order of their keys. No row may be added afterwards, until a clear.
void tally_sort(Tally *tally);

// In a sorted tally, the index of the first row whose first column is at least KEY.
size_t tally_find(const Tally *tally, int64_t key);
