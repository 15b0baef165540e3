#include "host/ledger/wait_counts.h"

#include "host/ledger/machine.h"

#define CARRY (G_MAXUINT16 + 1)

// On a crowded host, the short waits of threads that seldom wake would make up most of a recording.
// There such a thread's buckets under a millisecond are stored as whole octaves.
enum {
    CROWDED_ROWS = 256,
    FEW_WAITS = 256,
    COARSE_OCTAVES = 10,
};

struct WaitCounts {
    Writer *writer;
    GArray *carries; // of WaitSample
    bool is_crowded;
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

static void find_gains(WaitCounts *counts, Slot slot, const Waits *waits, const Waits *recorded,
                       Figure *gains)
{
    for (unsigned i = 0; i < WAIT_BUCKETS; i++)
        gains[i] = waits->counts[i] - recorded->counts[i];
    if (waits->carries != recorded->carries)
        take_carries(counts, slot, waits, gains);
    for (unsigned i = 0; i < WAIT_BUCKETS; i++)
        gains[i] += gains[i] < 0 ? CARRY : 0; // Its carry was lost.
}

// A wait that ends during a reading may be compared with those of the interval before, so the
// thread's longest is held to the last bucket that has gained.
static uint64_t find_longest_ns(const Waits *waits, const Figure *gains)
{
    unsigned end = WAIT_BUCKETS;
    while (end && !gains[end - 1])
        end--;
    if (!end)
        return 0;
    return CLAMP(waits->longest_ns, wait_bucket_low_ns(end - 1),
                 end < WAIT_BUCKETS ? wait_bucket_low_ns(end) : G_MAXINT64);
}

static void add_buckets(const WaitCounts *counts, const WaitRow *of, const Figure *gains)
{
    bool is_coarse = counts->is_crowded && of->waits < FEW_WAITS;
    for (unsigned first = 0, end; first < WAIT_BUCKETS; first = end) {
        end = first + (is_coarse && first && first <= 4 * COARSE_OCTAVES ? 4 : 1);
        Figure count = 0;
        for (unsigned i = first; i < end; i++)
            count += gains[i];
        if (count)
            writer_add(counts->writer,
                       &(WaitBucketRow){ of->tenant, of->role, (Figure)wait_bucket_low_ns(first),
                                         (Figure)wait_bucket_low_ns(end), count });
    }
}

void wait_counts_record(WaitCounts *counts, WaitRow *row, Slot slot, const Waits *waits,
                        Waits *recorded)
{
    Figure gains[WAIT_BUCKETS];
    find_gains(counts, slot, waits, recorded, gains);
    for (unsigned i = 0; i < WAIT_BUCKETS; i++)
        row->waits += gains[i];
    row->stalls = (uint16_t)(waits->stalls - recorded->stalls);
    row->wait_max_ns = MAX(row->wait_max_ns, (Figure)find_longest_ns(waits, gains));
    *recorded = *waits;
    if (!row->waits && !row->wait_max_ns)
        return;
    writer_add(counts->writer, row);
    add_buckets(counts, row, gains);
}

void wait_counts_flush(WaitCounts *counts)
{
    counts->is_crowded = writer_open_rows(counts->writer, SERIES_WAIT) > CROWDED_ROWS;
}
