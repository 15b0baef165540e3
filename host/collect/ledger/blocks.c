#include "host/collect/ledger/blocks.h"

#include "host/collect/ledger/block_rows.h"
#include "host/collect/ledger/ledger.h"
#include "host/collect/ledger/lock_holders.h"
#include "mapping/tenant_map.h"

// What has gone into rows for one slot.
typedef struct {
    BlockTotals recorded;
    // The latest sleep that was sampled. Its culprit may be gone long before it ends.
    uint64_t start_ns;
    BlockDetail detail;
} Account;

typedef struct {
    Slot slot;
    BlockTotals totals; // with the block that is open
} Reading;

struct Blocks {
    Collection *collection;
    Probe *probe;
    Deltas *deltas;
    GPtrArray *accounts; // by slot; NULL until its thread has been blocked
    GArray *readings;
    GArray *samples;
    LockHolders *holders;
    BlockRows *rows;
    uint64_t cut_ns; // of the last reading that was flushed
};

Blocks *blocks_new(Collection *collection, Probe *probe, Deltas *deltas)
{
    Blocks *blocks = g_new(Blocks, 1);
    *blocks = (Blocks){
        .collection = collection,
        .probe = probe,
        .deltas = deltas,
        .accounts = g_ptr_array_new_with_free_func(g_free),
        .readings = g_array_new(false, false, sizeof(Reading)),
        .samples = g_array_new(false, false, sizeof(SleepSample)),
        .holders = lock_holders_new(probe),
        .rows = block_rows_new(collection),
    };
    g_ptr_array_set_size(blocks->accounts, (int)probe->slot_count);
    writer_set_meta(collection->writer, field_figure("knows_blocked", 1));
    return blocks;
}

void blocks_free(Blocks *blocks)
{
    g_ptr_array_unref(blocks->accounts);
    g_array_unref(blocks->readings);
    g_array_unref(blocks->samples);
    lock_holders_free(blocks->holders);
    block_rows_free(blocks->rows);
    g_free(blocks);
}

static Account *find_account(Blocks *blocks, Slot slot)
{
    void **account = &blocks->accounts->pdata[slot];
    return *account = *account ?: g_new0(Account, 1);
}

void blocks_forget(Blocks *blocks, Slot slot)
{
    g_clear_pointer(&blocks->accounts->pdata[slot], g_free);
}

static Owner find_owner(const Blocks *blocks, Slot slot)
{
    return ledger_owner(blocks->collection->ledger, slot);
}

static bool is_vm_paused(TenantMap *tenants, RowId vm)
{
    int64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);
    return tenant_map_state_during(tenants, tenant_map_get(tenants, vm), now_ns - 1, now_ns).kind ==
           STATE_PAUSED;
}

// If the thread wakes meanwhile, its next change clears what is written here.
void blocks_adopt_vcpu(Blocks *blocks, Slot slot)
{
    LiveThread *live = &blocks->probe->threads[slot];
    const Schedule *schedule = &live->thread.schedule;
    if (live->vcpu || live->sleep.kind || schedule->sequence || schedule->state != THREAD_BLOCKED)
        return;
    BlockKind kind = live->sleep.kind_if_vcpu;
    if (!kind && is_vm_paused(blocks->collection->tenants, find_owner(blocks, slot).tenant))
        kind = BLOCK_PAUSED;
    if (!schedule->sequence)
        live->sleep.kind = kind;
    if (kind == BLOCK_VMM_LOCK)
        lock_holders_read_owner(blocks->holders, slot);
}

// Reading

void blocks_add_sample(Blocks *blocks, const SleepSample *sample)
{
    g_array_append_vals(blocks->samples, sample, 1);
}

void blocks_read(Blocks *blocks, Slot slot, uint64_t time_ns)
{
    const LiveThread *live = &blocks->probe->threads[slot];
    const Account *account = blocks->accounts->pdata[slot];
    if (!sleep_matters(&live->sleep) &&
        live->blocks.sleeps[BLOCK_NONE] == (account ? account->recorded.sleeps[BLOCK_NONE] : 0))
        return;

    LiveThread copy = probe_copy_thread(blocks->probe, slot);
    const Schedule *schedule = &copy.thread.schedule;
    if (sleep_matters(&copy.sleep) && schedule_is_asleep(schedule) &&
        schedule->since_ns < time_ns) {
        copy.blocks.blocked_ns[copy.sleep.kind] += time_ns - schedule->since_ns;
        blocks_add_sample(blocks, &(SleepSample){ SAMPLE_SLEEP, true, slot, schedule->since_ns,
                                                  time_ns, copy.sleep });
    }
    g_array_append_vals(blocks->readings, &(Reading){ slot, copy.blocks }, 1);
}

void blocks_open(Blocks *blocks, uint64_t time_ns)
{
    for (unsigned i = 0; i < blocks->readings->len; i++) {
        const Reading *reading = &g_array_index(blocks->readings, Reading, i);
        find_account(blocks, reading->slot)->recorded = reading->totals;
    }
    g_array_set_size(blocks->readings, 0);
    g_array_set_size(blocks->samples, 0);
    blocks->cut_ns = time_ns;
}

// Flushing

static void record_totals(Blocks *blocks, const Reading *reading)
{
    BlockTotals *recorded = &find_account(blocks, reading->slot)->recorded;
    const BlockTotals *totals = &reading->totals;
    Owner owner = find_owner(blocks, reading->slot);
    for (BlockKind kind = BLOCK_NONE + 1; kind < BLOCK_KINDS; kind++) {
        Figure blocked_ns = take_gain((uint64_t *)&recorded->blocked_ns[kind],
                                      totals->blocked_ns[kind], G_MAXINT64);
        uint32_t sleeps = totals->sleeps[kind] - recorded->sleeps[kind];
        if (blocked_ns || sleeps)
            block_rows_add_total(blocks->rows, &owner, kind, blocked_ns, sleeps);
    }
    memcpy(recorded->sleeps, totals->sleeps, sizeof(recorded->sleeps));
}

// A sleep that is still open has had no wake-up at which to look at its stack.
static void find_open_wchans(Blocks *blocks)
{
    bool has_looked = false;
    for (unsigned i = 0; i < blocks->samples->len; i++) {
        SleepSample *sample = &g_array_index(blocks->samples, SleepSample, i);
        if (!sample->is_open || sleep_sample_wchan(sample) ||
            sample->end_ns - sample->start_ns < SLEEP_PERIOD_NS)
            continue;
        if (!has_looked)
            probe_find_wchans(blocks->probe);
        has_looked = true;
        const Sleep *now = &blocks->probe->threads[sample->slot].sleep;
        sample->sleep.wchan_ns = __atomic_load_n(&now->wchan_ns, __ATOMIC_ACQUIRE);
        sample->sleep.wchan = now->wchan;
    }
}

static void name_culprit(const Blocks *blocks, BlockDetail *detail, ThreadRef thread)
{
    const Identity *identity = &blocks->probe->threads[thread.slot].identity;
    if (!thread.tid || identity->tid != thread.tid)
        return;
    detail->culprit = find_owner(blocks, thread.slot).tenant;
    detail->host_tid = (pid_t)thread.tid;
    g_snprintf(detail->thread, sizeof(detail->thread), "%.*s", (int)sizeof(identity->name),
               identity->name);
}

// The detail holds what earlier readings found of the same sleep.
static void explain(const Blocks *blocks, const SleepSample *sample, BlockDetail *detail)
{
    if (!detail->culprit)
        name_culprit(blocks, detail, sample->sleep.culprit);
    if (sample->sleep.kind != BLOCK_VMM_LOCK) {
        detail->wchan = sleep_sample_wchan(sample) ?: detail->wchan;
        return;
    }
    const SleepSample *holder = lock_holders_find(blocks->holders, sample, blocks->cut_ns);
    if (!holder)
        return;
    name_culprit(blocks, detail,
                 (ThreadRef){ holder->slot, blocks->probe->threads[holder->slot].identity.tid });
    detail->thread_kind = holder->sleep.kind;
    detail->wchan = sleep_sample_wchan(holder);
}

// A service's sleeps are left out: it may wait for its disk all day, or lie stopped in a shell. So
// is an open sleep that the kernel has not confirmed, since its wake-up may have been lost.
static bool may_be_stall(const SleepSample *sample, const Owner *owner)
{
    return owner->kind >= TENANT_CONTAINER && sample->end_ns - sample->start_ns >= STALL_NS &&
           (!sample->is_open || sample->sleep.wchan_ns == sample->start_ns);
}

static void record_sample(Blocks *blocks, const SleepSample *sample)
{
    Account *account = find_account(blocks, sample->slot);
    if (account->start_ns != sample->start_ns)
        account->detail = (BlockDetail){ 0 };
    account->start_ns = sample->start_ns;
    explain(blocks, sample, &account->detail);

    Owner owner = find_owner(blocks, sample->slot);
    BlockKind kind = sample->sleep.kind;
    block_rows_add_sample(blocks->rows, &owner, kind, &account->detail,
                          sleep_sample_weight_ns(sample, blocks->cut_ns, sample->end_ns),
                          sleep_sample_is_drawn(sample));
    if (!may_be_stall(sample, &owner))
        return;
    Block stall = { sample->slot, sample->start_ns, sample->end_ns, .is_over = !sample->is_open };
    block_rows_describe(blocks->rows, &owner, kind, &account->detail, &stall);
    deltas_add_block(blocks->deltas, &stall);
}

// A sleep that ended after the reading was open at it, and its sample is for the next.
static void record_samples(Blocks *blocks, uint64_t time_ns)
{
    GArray *samples = blocks->samples;
    unsigned kept = 0;
    for (unsigned i = 0; i < samples->len; i++) {
        const SleepSample *sample = &g_array_index(samples, SleepSample, i);
        if (sample->end_ns > time_ns)
            g_array_index(samples, SleepSample, kept++) = *sample;
        else if (sample->sleep.kind)
            record_sample(blocks, sample);
    }
    g_array_set_size(samples, kept);
}

void blocks_flush(Blocks *blocks, uint64_t time_ns)
{
    block_rows_begin(blocks->rows, (int64_t)blocks->cut_ns, (int64_t)time_ns);
    for (unsigned i = 0; i < blocks->readings->len; i++)
        record_totals(blocks, &g_array_index(blocks->readings, Reading, i));
    g_array_set_size(blocks->readings, 0);

    find_open_wchans(blocks);
    lock_holders_take(blocks->holders, blocks->samples, time_ns);
    record_samples(blocks, time_ns);
    block_rows_flush(blocks->rows);
    blocks->cut_ns = time_ns;
}
