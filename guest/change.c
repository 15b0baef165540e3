#include "guest/change.h"

#include <string.h>

// Steal is credited when a wait ends, and the files are not read at one instant, so a little of it
// may belong to the time before.
enum {
    LATE_STEAL_MS = 250
};

static int64_t larger(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

// A counter that steps back stays at its highest mark, so that the step is not counted twice.
static int64_t advance(int64_t *mark, int64_t value)
{
    int64_t growth = larger(value - *mark, 0);
    *mark += growth;
    return growth;
}

static ChangeStatus add_cpu(CpuReading *last, const CpuReading *now, Change *change)
{
    if (now->steal_ms < last->steal_ms)
        return CHANGE_RESET;
    if (now->steal_ms - last->steal_ms > change->elapsed_ms + LATE_STEAL_MS)
        return CHANGE_INVALID;
    change->steal_ms += advance(&last->steal_ms, now->steal_ms);
    change->busy_ms += advance(&last->busy_ms, now->busy_ms);
    change->idle_ms += advance(&last->idle_ms, now->idle_ms);
    return CHANGE_VALID;
}

static ChangeStatus add_cpus(Reading *last, const Reading *now, Change *change)
{
    unsigned at = 0, matched = 0;
    for (unsigned i = 0; i < now->cpu_count; i++) {
        while (at < last->cpu_count && last->cpus[at].number < now->cpus[i].number)
            at++;
        if (at == last->cpu_count || last->cpus[at].number != now->cpus[i].number)
            continue;
        ChangeStatus status = add_cpu(&last->cpus[at++], &now->cpus[i], change);
        if (status != CHANGE_VALID)
            return status;
        matched++;
    }
    // Where a CPU has come or gone, the marks start afresh.
    if (matched != now->cpu_count || matched != last->cpu_count)
        *last = *now;
    return matched ? CHANGE_VALID : CHANGE_RESET;
}

ChangeStatus change_since(Reading *last, const Reading *now, Change *change)
{
    if (strcmp(last->boot_id, now->boot_id) != 0) {
        *last = *now;
        return CHANGE_RESET;
    }
    // Two channels may carry readings of one guest, a little out of order. A longer step back is a
    // guest that was restored from a snapshot.
    *change = (Change){ .elapsed_ms = now->uptime_ms - last->uptime_ms };
    if (change->elapsed_ms <= 0 && change->elapsed_ms > -5000)
        return CHANGE_STALE;

    last->uptime_ms = now->uptime_ms;
    for (int i = 0; i < PRESSURE_COUNT; i++) {
        int64_t before_us = last->pressure_us[i], now_us = now->pressure_us[i];
        change->pressure_us[i] =
            before_us >= 0 && now_us >= before_us ? now_us - before_us : READING_ABSENT;
        last->pressure_us[i] = now_us;
    }
    ChangeStatus status = change->elapsed_ms > 0 ? add_cpus(last, now, change) : CHANGE_RESET;
    if (status != CHANGE_VALID)
        *last = *now;
    return status;
}
