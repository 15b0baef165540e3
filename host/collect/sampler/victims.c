#include "host/collect/sampler/victims.h"

// A victim's samples are numbered through all its waits and cut into runs of equal length. One
// sample of each run, taken at random, stands for the run.
typedef struct {
    RowId id;
    size_t total;
    size_t run_length;
    size_t seen;
    size_t run_end;
    size_t pick;
    size_t weight;
} Victim;

// The samples that one wait spans.
typedef struct {
    Victim *victim;
    Sample **samples;
    size_t count;
} Span;

static GHashTable *group_by_cpu(const GPtrArray *samples)
{
    GHashTable *cpus =
        g_hash_table_new_full(g_int_hash, g_int_equal, NULL, (GDestroyNotify)g_ptr_array_unref);
    for (unsigned i = 0; i < samples->len; i++) {
        Sample *sample = samples->pdata[i];
        GPtrArray *group = g_hash_table_lookup(cpus, &sample->cpu);
        if (!group) {
            group = g_ptr_array_new();
            g_hash_table_insert(cpus, &sample->cpu, group);
        }
        g_ptr_array_add(group, sample);
    }
    return cpus;
}

static size_t count_before(const GPtrArray *samples, int64_t time_ns)
{
    size_t low = 0;
    for (size_t high = samples->len; low < high;) {
        size_t middle = (low + high) / 2;
        if (((const Sample *)samples->pdata[middle])->time_ns < time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static Victim *find_victim(GHashTable *victims, RowId id)
{
    Victim *victim = g_hash_table_lookup(victims, &id);
    if (!victim) {
        victim = g_new0(Victim, 1);
        victim->id = id;
        g_hash_table_insert(victims, &victim->id, victim);
    }
    return victim;
}

static void begin_run(Victim *victim)
{
    size_t start = victim->run_end;
    victim->weight = MIN(victim->run_length, victim->total - start);
    victim->run_end = start + victim->weight;
    victim->pick = start + (victim->weight > 1 ? g_random_int() % victim->weight : 0);
}

static void pick_from_span(const Span *span, size_t picks_each)
{
    Victim *victim = span->victim;
    if (!victim->run_length) {
        victim->run_length = (victim->total + picks_each - 1) / picks_each;
        begin_run(victim);
    }
    for (; victim->pick < victim->seen + span->count; begin_run(victim))
        sample_add_victim(span->samples[victim->pick - victim->seen], victim->id,
                          (Figure)victim->weight);
    victim->seen += span->count;
}

void victims_match(const GPtrArray *samples, const GArray *waits, size_t budget)
{
    g_autoptr(GHashTable) cpus = group_by_cpu(samples);
    g_autoptr(GHashTable) victims =
        g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
    g_autoptr(GArray) spans = g_array_new(false, false, sizeof(Span));

    for (unsigned i = 0; i < waits->len; i++) {
        const Wait *wait = &g_array_index(waits, Wait, i);
        const GPtrArray *group = g_hash_table_lookup(cpus, &wait->cpu);
        if (!group)
            continue;
        size_t first = count_before(group, wait->start_ns);
        size_t end = count_before(group, wait->end_ns);
        if (first >= end)
            continue;
        Span span = { find_victim(victims, wait->victim), (Sample **)group->pdata + first,
                      end - first };
        span.victim->total += span.count;
        g_array_append_val(spans, span);
    }
    for (unsigned i = 0; i < spans->len; i++)
        pick_from_span(&g_array_index(spans, Span, i), MAX(budget / g_hash_table_size(victims), 1));
}

void victims_match_stalls(const GPtrArray *samples, const GArray *runners)
{
    for (unsigned i = 0; i < runners->len; i++) {
        const StallRunner *runner = &g_array_index(runners, StallRunner, i);
        g_autoptr(GPtrArray) taken = g_ptr_array_new();
        size_t end = count_before(samples, (int64_t)runner->span.end_ns);
        for (size_t at = count_before(samples, (int64_t)runner->span.start_ns); at < end; at++)
            if (((Sample *)samples->pdata[at])->thread.host_tid == runner->runner_tid)
                g_ptr_array_add(taken, samples->pdata[at]);
        for (unsigned step = stall_sample_step(taken->len), at = step / 2; at < taken->len;
             at += step)
            sample_add_stall(taken->pdata[at], &runner->span.row);
    }
}
