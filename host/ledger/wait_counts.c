#include "host/ledger/wait_counts.h"

#include "host/ledger/machine.h"

#define CARRY (G_MAXUINT16 + 1)

struct WaitCounts {
    Writer *writer;
    GArray *carries; // of WaitSample
};

WaitCounts *wait_counts_new(Writer *writer)
{
    WaitCounts *counts = g_new(WaitCounts, 1);
    *counts = (WaitCounts){ writer, g_array_new(false, false, sizeof(WaitSample)) };
    return counts;
}

void wait_counts_free(WaitCounts *counts)
{
    g_array_unref(counts->carries);
    g_free(counts);
}

void wait_counts_carry(WaitCounts *counts, const WaitSample *sample)
{
    g_array_append_vals(counts->carries, sample, 1);
}

void wait_counts_open(WaitCounts *counts)
{
    g_array_set_size(counts->carries, 0);
}

// Those that came after the thread was copied are left for its next reading.
static void take_carries(WaitCounts *counts, Slot slot, const Waits *waits, Figure *gains)
{
    for (unsigned i = counts->carries->len; i-- > 0;) {
        const WaitSample *sample = &g_array_index(counts->carries, WaitSample, i);
        if (sample->slot != slot || (int16_t)(sample->carry.number - waits->carries) > 0)
            continue;
        gains[sample->carry.bucket] += CARRY;
        g_array_remove_index_fast(counts->carries, i);
    }
}

void wait_counts_record(WaitCounts *counts, WaitRow *row, Slot slot, const Waits *waits,
                        Waits *recorded)
{
    Figure gains[WAIT_BUCKETS];
    for (unsigned i = 0; i < WAIT_BUCKETS; i++)
        gains[i] = waits->counts[i] - recorded->counts[i];
    if (waits->carries != recorded->carries)
        take_carries(counts, slot, waits, gains);

    uint64_t longest_ns = 0;
    for (unsigned i = 0; i < WAIT_BUCKETS; i++) {
        if (!gains[i])
            continue;
        Figure count = gains[i] < 0 ? gains[i] + CARRY : gains[i]; // if its carry was lost
        uint64_t low_ns = wait_bucket_low_ns(i), high_ns = wait_bucket_low_ns(i + 1);
        writer_add(counts->writer, &(WaitBucketRow){ row->tenant, row->role, (Figure)low_ns,
                                                     (Figure)high_ns, count });
        row->waits += count;
        // A wait that ends during a reading may be compared with those of the interval before.
        longest_ns = CLAMP(waits->longest_ns, low_ns, i < WAIT_BUCKETS - 1 ? high_ns : G_MAXINT64);
    }
    row->stalls = (uint16_t)(waits->stalls - recorded->stalls);
    row->wait_max_ns = MAX(row->wait_max_ns, (Figure)longest_ns);
    *recorded = *waits;
    if (row->waits || row->wait_max_ns)
        writer_add(counts->writer, row);
}
