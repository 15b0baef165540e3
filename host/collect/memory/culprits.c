#include "host/collect/memory/culprits.h"

#include <glib.h>

#define LEAST_BYTES (4.0 * (1 << 20))
#define LEAST_SHARE 0.05
#define FAULT_BYTES (32.0 * 1024) // what a major fault reads from swap, with its read-ahead

// It took memory that it did not have before.
static double weigh_growth(const Competitor *competitor)
{
    return MIN(competitor->reclaimed_bytes, competitor->grown_bytes);
}

// It keeps taking new pages, as a reader of large files does, and is not just getting its own back.
static double weigh_allocations(const Competitor *competitor)
{
    return competitor->reclaimed_bytes - competitor->major_faults * FAULT_BYTES;
}

// It took its memory before we looked, or long ago.
static double weigh_holdings(const Competitor *competitor)
{
    return competitor->resident_bytes;
}

// The first reason that anybody gives decides. A weight counts only if it could explain a good part
// of what the victim has lost, or for the last reason, of what it needs.
static const struct {
    const char *name;
    double (*weigh)(const Competitor *competitor);
    bool counts_victim;
    double least_of_swapped;
    double least_of_resident;
} reasons[] = {
    { "grew", weigh_growth, true, 1.0 / 16 },
    { "allocates", weigh_allocations, false, 1.0 / 16 },
    { "holds", weigh_holdings, false, 1.0 / 8, 1.0 / 8 },
};

// Keeps the parts in order. What does not fit is dropped.
static void insert_part(MemoryCulprits *culprits, unsigned most, RowId tenant, double share)
{
    unsigned i = MIN(culprits->count, most - 1);
    if (culprits->count == most && culprits->parts[i].share >= share)
        return;
    culprits->count = i + 1;
    for (; i > 0 && culprits->parts[i - 1].share < share; i--)
        culprits->parts[i] = culprits->parts[i - 1];
    culprits->parts[i].tenant = tenant;
    culprits->parts[i].share = share;
}

static double count_if_over(double weight, double least)
{
    return weight >= least ? weight : 0;
}

MemoryCulprits memory_culprits_choose(const Competitor *victim, const Competitor *others,
                                      size_t count)
{
    for (const typeof(*reasons) *reason = reasons; reason < reasons + G_N_ELEMENTS(reasons);
         reason++) {
        double least = MAX(LEAST_BYTES, reason->least_of_swapped * victim->swapped_bytes +
                                            reason->least_of_resident * victim->resident_bytes);
        double total = reason->counts_victim ? count_if_over(reason->weigh(victim), least) : 0;
        for (size_t i = 0; i < count; i++)
            total += count_if_over(reason->weigh(&others[i]), least);
        if (total == 0)
            continue;

        MemoryCulprits culprits = { reason->name };
        for (size_t i = 0; i < count; i++) {
            double share = count_if_over(reason->weigh(&others[i]), least) / total;
            if (share >= LEAST_SHARE)
                insert_part(&culprits, MAX_MEMORY_CULPRITS - 1, others[i].tenant, share);
        }
        double rest = 1;
        for (unsigned i = 0; i < culprits.count; i++)
            rest -= culprits.parts[i].share;
        if (rest > 1e-9)
            insert_part(&culprits, MAX_MEMORY_CULPRITS, 0, rest);
        return culprits;
    }
    return NO_MEMORY_CULPRITS;
}

Figure memory_culprits_split(const MemoryCulprits *culprits, unsigned index, Figure whole)
{
    if (index > 0)
        return (Figure)(culprits->parts[index].share * (double)whole);
    Figure rest = whole;
    for (unsigned i = 1; i < culprits->count; i++)
        rest -= (Figure)(culprits->parts[i].share * (double)whole);
    return rest;
}
