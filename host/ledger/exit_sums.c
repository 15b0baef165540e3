#include "host/ledger/exit_sums.h"

#include "host/ledger/machine.h"

struct ExitSums {
    Writer *writer;
    GHashTable *rows; // of ExitRow, by tenant and reason
};

static unsigned hash_row(const void *data)
{
    const ExitRow *row = data;
    return scramble(row->tenant) + row->reason;
}

static gboolean have_same_keys(const void *left, const void *right)
{
    const ExitRow *a = left, *b = right;
    return a->tenant == b->tenant && a->reason == b->reason;
}

ExitSums *exit_sums_new(Writer *writer)
{
    ExitSums *sums = g_new(ExitSums, 1);
    *sums = (ExitSums){ writer, g_hash_table_new_full(hash_row, have_same_keys, g_free, NULL) };
    return sums;
}

void exit_sums_free(ExitSums *sums)
{
    g_hash_table_unref(sums->rows);
    g_free(sums);
}

static ExitRow *find_row(ExitSums *sums, RowId tenant, NameId reason)
{
    ExitRow key = { tenant, reason };
    ExitRow *row = g_hash_table_lookup(sums->rows, &key);
    if (!row) {
        row = g_memdup2(&key, sizeof(key));
        g_hash_table_add(sums->rows, row);
    }
    return row;
}

static void add_times(ExitRow *row, const ExitTimes *times, int sign)
{
    row->handling_ns += sign * (int64_t)times->handling_ns;
    row->wait_ns += sign * (int64_t)times->wait_ns;
    row->sleep_ns += sign * (int64_t)times->sleep_ns;
}

void exit_sums_add_open(ExitSums *sums, RowId tenant, NameId reason, const ExitTimes *times,
                        int count)
{
    ExitRow *row = find_row(sums, tenant, reason);
    row->count += count;
    add_times(row, times, count);
}

void exit_sums_add_counts(ExitSums *sums, RowId tenant, NameId reason, const ExitCounts *counts,
                          const ExitCounts *before)
{
    ExitRow *row = find_row(sums, tenant, reason);
    row->count += (int64_t)(counts->count - before->count);
    add_times(row, &counts->times, 1);
    add_times(row, &before->times, -1);
    for (unsigned i = 0; i < EXIT_BUCKETS; i++) {
        uint32_t count = counts->buckets[i] - before->buckets[i];
        if (count)
            writer_add(sums->writer, &(ExitBucketRow){ tenant, reason, exit_bucket_low_ns(i),
                                                       exit_bucket_low_ns(i + 1), count });
    }
}

static Figure take_credit(Figure *balance)
{
    Figure credit = MAX(*balance, 0);
    *balance -= credit;
    return credit;
}

static bool is_zero(const ExitRow *row)
{
    return !(row->count | row->handling_ns | row->wait_ns | row->sleep_ns);
}

static gboolean flush_row(void *key, G_GNUC_UNUSED void *value, void *writer)
{
    ExitRow *balance = key;
    ExitRow row = {
        .tenant = balance->tenant,
        .reason = balance->reason,
        .count = take_credit(&balance->count),
        .handling_ns = take_credit(&balance->handling_ns),
        .wait_ns = take_credit(&balance->wait_ns),
        .sleep_ns = take_credit(&balance->sleep_ns),
    };
    // A debt that a whole period has not touched belongs to a VM that has gone.
    if (is_zero(&row))
        return true;
    writer_add(writer, &row);
    return is_zero(balance);
}

void exit_sums_flush(ExitSums *sums)
{
    g_hash_table_foreach_remove(sums->rows, flush_row, sums->writer);
}
