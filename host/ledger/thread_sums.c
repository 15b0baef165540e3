#include "host/ledger/thread_sums.h"

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

enum {
    MOST_ROWS = 256,
    LEAST_DIVISOR = 1000, // of the period, for a thread to run and wait
};

typedef struct {
    uint32_t id;
    bool is_named; // in this period
    unsigned rank; // within its tenant, from 1
    ThreadRow row;
} Sum;

struct ThreadSums {
    Writer *writer;
    ThreadCallbacks callbacks;
    GHashTable *living; // of Sum, by id
    GArray *candidates; // of Sum; between flushes, only those that will gain no more
    int64_t period_ns;  // so far
};

ThreadSums *thread_sums_new(Writer *writer, const ThreadCallbacks *callbacks)
{
    ThreadSums *sums = g_new(ThreadSums, 1);
    *sums = (ThreadSums){ writer, *callbacks, g_hash_table_new_full(NULL, NULL, NULL, g_free),
                          g_array_new(false, false, sizeof(Sum)) };
    return sums;
}

void thread_sums_free(ThreadSums *sums)
{
    g_hash_table_unref(sums->living);
    g_array_unref(sums->candidates);
    g_free(sums);
}

static Figure wanted_ns(const Sum *sum)
{
    return sum->row.cpu_ns + sum->row.wait_ns;
}

static void nominate(ThreadSums *sums, Sum *sum)
{
    if (wanted_ns(sum) > sums->period_ns / LEAST_DIVISOR)
        g_array_append_vals(sums->candidates, sum, 1);
    sum->row.cpu_ns = sum->row.wait_ns = 0;
}

void thread_sums_add(ThreadSums *sums, uint32_t id, const UsageRow *usage)
{
    Sum *sum = g_hash_table_lookup(sums->living, GUINT_TO_POINTER(id));
    if (!sum) {
        sum = g_memdup2(&(Sum){ id }, sizeof(Sum));
        g_hash_table_insert(sums->living, GUINT_TO_POINTER(id), sum);
    }
    if (sum->row.tenant != usage->tenant || sum->row.role != usage->role)
        nominate(sums, sum);
    sum->row.tenant = usage->tenant;
    sum->row.role = usage->role;
    sum->row.cpu_ns += usage->cpu_ns;
    sum->row.wait_ns += usage->wait_ns;
}

void thread_sums_end(ThreadSums *sums, uint32_t id)
{
    g_autofree Sum *sum = NULL;
    if (g_hash_table_steal_extended(sums->living, GUINT_TO_POINTER(id), NULL, (void **)&sum))
        nominate(sums, sum);
}

static int by_tenant_and_time(const void *first, const void *second)
{
    const Sum *a = first, *b = second;
    return COMPARE(a->row.tenant, b->row.tenant) ?: COMPARE(wanted_ns(b), wanted_ns(a));
}

// A tenant's second thread counts for half, and so on, so that no tenant takes all the rows.
static int by_claim(const void *first, const void *second)
{
    const Sum *a = first, *b = second;
    return COMPARE(wanted_ns(b) / b->rank, wanted_ns(a) / a->rank);
}

static void keep_busiest(GArray *candidates)
{
    if (candidates->len <= MOST_ROWS)
        return;
    g_array_sort(candidates, by_tenant_and_time);
    Sum *all = (Sum *)candidates->data;
    for (unsigned i = 0; i < candidates->len; i++)
        all[i].rank = i > 0 && all[i - 1].row.tenant == all[i].row.tenant ? all[i - 1].rank + 1 : 1;
    g_array_sort(candidates, by_claim);
    g_array_set_size(candidates, MOST_ROWS);
}

// A new epoch gives a name a new id, and an exec gives the thread a new name. Otherwise the name of
// its process, which is costly, stands.
static void name(ThreadSums *sums, Sum *sum)
{
    const ThreadCallbacks *callbacks = &sums->callbacks;
    NameId thread = callbacks->thread_name(callbacks->data, sum->id);
    if (!thread || thread != sum->row.thread)
        sum->row.process = callbacks->process_name(callbacks->data, sum->id);
    sum->row.thread = thread;
    sum->row.host_tid = callbacks->host_tid(callbacks->data, sum->id);
    sum->is_named = true;

    Sum *living = g_hash_table_lookup(sums->living, GUINT_TO_POINTER(sum->id));
    if (living) {
        living->row.thread = thread;
        living->row.process = sum->row.process;
    }
}

static void nominate_living(G_GNUC_UNUSED void *id, void *sum, void *sums)
{
    nominate(sums, sum);
}

void thread_sums_flush(ThreadSums *sums, int64_t interval_ns, bool ends_detail)
{
    sums->period_ns += interval_ns;
    if (ends_detail)
        g_hash_table_foreach(sums->living, nominate_living, sums);
    keep_busiest(sums->candidates);
    for (unsigned i = 0; i < sums->candidates->len; i++) {
        Sum *sum = &g_array_index(sums->candidates, Sum, i);
        if (wanted_ns(sum) <= sums->period_ns / LEAST_DIVISOR)
            continue;
        if (!sum->is_named)
            name(sums, sum);
        if (ends_detail)
            writer_add(sums->writer, &sum->row);
    }
    if (ends_detail) {
        g_array_set_size(sums->candidates, 0);
        sums->period_ns = 0;
    }
}
