#include "host/ledger/access_sums.h"

#include "host/recording/tally.h"

enum {
    ADDRESSES_PER_VM = 32
};

struct AccessSums {
    Writer *writer;
    Tally *rows;
    NameId kinds[ACCESS_KINDS];
};

AccessSums *access_sums_new(Writer *writer)
{
    AccessSums *sums = g_new(AccessSums, 1);
    *sums = (AccessSums){ writer, tally_new(series_get(SERIES_ACCESS)) };
    for (AccessKind kind = 0; kind < ACCESS_KINDS; kind++)
        sums->kinds[kind] = writer_name(writer, access_kind_name(kind));
    return sums;
}

void access_sums_free(AccessSums *sums)
{
    tally_free(sums->rows);
    g_free(sums);
}

NameId access_sums_name(const AccessSums *sums, AccessKind kind)
{
    return sums->kinds[kind];
}

void access_sums_add(AccessSums *sums, const AccessRow *row)
{
    tally_add(sums->rows, (const int64_t *)row);
}

static int by_tenant_and_falling_count(const void *left, const void *right)
{
    const AccessRow *a = left, *b = right;
    if (a->tenant != b->tenant)
        return a->tenant < b->tenant ? -1 : 1;
    return (b->count > a->count) - (b->count < a->count);
}

void access_sums_flush(AccessSums *sums)
{
    size_t count = tally_count(sums->rows);
    if (!count)
        return;
    g_autofree AccessRow *rows = g_memdup2(tally_row(sums->rows, 0), count * sizeof *rows);
    tally_clear(sums->rows);
    qsort(rows, count, sizeof *rows, by_tenant_and_falling_count);
    for (size_t i = 0; i < count; i++) {
        if (i >= ADDRESSES_PER_VM && rows[i - ADDRESSES_PER_VM].tenant == rows[i].tenant)
            rows[i].address = UNKNOWN;
        writer_add(sums->writer, &rows[i]);
    }
}
