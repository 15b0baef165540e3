#include "host/analysis/findings/overlaps.h"

#include "host/analysis/findings/incidents.h"

#include <math.h>

#define MOST 0.7 // of a window's loss, which its incidents must hold to stand for it

static bool is_same(const char *a, const char *b)
{
    return a && g_strcmp0(a, b) == 0;
}

static bool is_stall(const Finding *finding)
{
    return g_str_equal(finding->rule->code, "stall");
}

static double length(const Finding *finding)
{
    return finding->span.end_ns - finding->span.start_ns;
}

static double overlap(const Finding *a, const Finding *b)
{
    return MIN(a->span.end_ns, b->span.end_ns) - MAX(a->span.start_ns, b->span.start_ns);
}

// Whether A lasted for half of B's time, or meanwhile lost half as much.
static bool accounts_for(const Finding *a, const Finding *b)
{
    return overlap(a, b) > 0 && (overlap(a, b) >= length(b) / 2 ||
                                 a->lost_ns * overlap(a, b) / length(a) >= b->lost_ns / 2);
}

static Finding *survivor(Finding *finding)
{
    while (finding->replaced_by)
        finding = finding->replaced_by;
    return finding;
}

static bool replace(Finding *finding, Finding *by)
{
    by = survivor(by);
    if (finding->replaced_by || by == finding)
        return false;
    finding->replaced_by = by;
    if (is_same(finding->key, by->key)) {
        finding_cover(by, finding->rule->code);
        finding_cover(by, finding->covers->str);
    }
    return true;
}

static bool is_within(const Finding *inner, const Finding *outer)
{
    bool are_alike = inner->rule == outer->rule || (codes_have(RIVAL_CODES, inner->rule->code) &&
                                                    codes_have(RIVAL_CODES, outer->rule->code));
    return inner != outer && inner->is_incident && !inner->replaced_by && are_alike &&
           overlap(inner, outer) >= length(inner);
}

// A window gives way to the incidents that make it up, or that can blame its rival. Else it takes
// in those that are no worse.
static void resolve_windows(GPtrArray *own, Finding *outer)
{
    Finding *first = NULL;
    double lost_ns = 0;
    for (unsigned i = 0; i < own->len; i++) {
        Finding *inner = own->pdata[i];
        if (is_within(inner, outer)) {
            first = first ?: inner;
            lost_ns += inner->lost_ns;
        }
    }
    if (first && lost_ns >= MOST * outer->lost_ns) {
        replace(outer, first);
        return;
    }
    if (first && !outer->culprit && is_same(first->culprit_key, outer->rival_key)) {
        finding_show(first, " In all it lost %s in %s, mostly to the same.",
                     units_duration(outer->lost_ns).text, units_duration(length(outer)).text);
        replace(outer, first);
        return;
    }
    for (unsigned i = 0; i < own->len; i++) {
        Finding *inner = own->pdata[i];
        if (is_within(inner, outer) && inner->impact < PEAK_FACTOR * outer->impact &&
            (!inner->culprit || is_same(inner->culprit_key, outer->culprit_key)))
            replace(inner, outer);
    }
}

static bool is_part_of(const Finding *stall, const Finding *wait)
{
    return g_strcmp0(stall->waited_for, wait->waited_for) == 0 ||
           (is_same(stall->waited_for, MANY_RIVALS) && codes_have(RIVAL_CODES, wait->rule->code));
}

// A stall is the same trouble as a wait only if both were for the same thing.
static bool would_explain(const Finding *a, const Finding *b)
{
    if ((is_stall(a) && !is_part_of(a, b)) || (is_stall(b) && !is_part_of(b, a)))
        return false;
    return a->rule != b->rule && codes_have(a->explains->str, b->rule->code);
}

// Another share of the same wait needs no finding of its own, if it is small and blames nobody.
static bool is_lesser_share(const Finding *lesser, const Finding *larger)
{
    return codes_have(WAIT_CODES, larger->rule->code) && larger->waited_for && lesser->waited_for &&
           codes_have(WAIT_CODES, lesser->rule->code) &&
           overlap(larger, lesser) == length(larger) && length(lesser) == length(larger) &&
           lesser->impact < larger->impact && !lesser->is_critical && !lesser->culprit;
}

static bool explains(const Finding *a, const Finding *b)
{
    if (is_stall(a) && would_explain(b, a))
        return false;
    bool has_same_remedy = a->waited_for && b->waited_for && a->rule != b->rule &&
                           is_same(a->command, b->command) && a->lost_ns >= b->lost_ns;
    return (has_same_remedy || is_lesser_share(b, a) || would_explain(a, b)) && accounts_for(a, b);
}

// A window that has given way to an incident explains nothing of another time.
static void explain_away(GPtrArray *own, Finding *finding)
{
    for (unsigned i = 0; i < own->len; i++) {
        Finding *other = own->pdata[i];
        if (explains(finding, other) && overlap(survivor(finding), other) > 0 &&
            replace(other, finding))
            survivor(finding)->lost_ns = fmax(survivor(finding)->lost_ns, other->lost_ns);
    }
}

static void resolve_own(GPtrArray *own, const Rule *const *rules)
{
    for (unsigned i = 0; i < own->len; i++)
        if (!((Finding *)own->pdata[i])->replaced_by)
            resolve_windows(own, own->pdata[i]);
    for (const Rule *const *rule = rules; *rule; rule++)
        for (unsigned i = 0; i < own->len; i++)
            if (((Finding *)own->pdata[i])->rule == *rule)
                explain_away(own, own->pdata[i]);
}

// Of two that contend, the story is told from the side of a VM, or else of the first by name.
static bool is_told_first(const Finding *a, const Finding *b)
{
    return a->is_vm != b->is_vm ? a->is_vm : g_strcmp0(a->name, b->name) <= 0;
}

static bool blames_another(const Finding *finding)
{
    return finding->culprit && !is_same(finding->culprit_key, finding->key);
}

// THEIRS are the findings of its culprit, or else of its rival.
static void silence_other_side(Finding *finding, GPtrArray *theirs)
{
    for (unsigned i = 0; i < theirs->len; i++) {
        Finding *other = theirs->pdata[i];
        if (blames_another(other) || !accounts_for(finding, other) ||
            !codes_have(finding->rule->explains_in_culprit, other->rule->code))
            continue;
        // A large loss is never hidden behind a small one.
        if (other->impact > PEAK_FACTOR * finding->impact && other->is_critical)
            continue;
        if (blames_another(finding))
            replace(other, finding);
        else if (!finding->culprit && is_same(other->rival_key, finding->key) &&
                 is_told_first(finding, other) && replace(other, finding))
            finding_show(finding, " %s lost %.0f%% of its time in turn.", other->name,
                         100 * other->impact);
    }
}

static void excuse(const Finding *finding, const char *key, Finding *other)
{
    bool is_against = key ? is_same(key, other->culprit_key)
                          : other->culprit && g_str_equal(other->rule->code, "host-work");
    if (other == finding || !is_against || !accounts_for(finding, other))
        return;
    g_clear_pointer(&other->command, g_free);
    g_string_printf(other->advice, "That came with %s's %s: judge it again once that is over",
                    finding->name, finding->rule->code);
}

void overlaps_resolve(GPtrArray *findings, const Rule *const *rules)
{
    g_autoptr(GHashTable) by_tenant =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_ptr_array_unref);
    for (unsigned i = 0; i < findings->len; i++) {
        char *key = ((Finding *)findings->pdata[i])->key ?: "";
        if (!g_hash_table_contains(by_tenant, key))
            g_hash_table_insert(by_tenant, key, g_ptr_array_new());
        g_ptr_array_add(g_hash_table_lookup(by_tenant, key), findings->pdata[i]);
    }
    GHashTableIter tenants;
    g_hash_table_iter_init(&tenants, by_tenant);
    for (void *own; g_hash_table_iter_next(&tenants, NULL, &own);)
        resolve_own(own, rules);

    for (unsigned i = 0; i < findings->len; i++) {
        Finding *finding = findings->pdata[i];
        const char *key = blames_another(finding) ? finding->culprit_key : finding->rival_key;
        GPtrArray *theirs = key ? g_hash_table_lookup(by_tenant, key) : NULL;
        if (theirs)
            silence_other_side(finding, theirs);
        for (unsigned j = 0; j < finding->excused->len; j++)
            for (unsigned k = 0; k < findings->len; k++)
                excuse(finding, finding->excused->pdata[j], findings->pdata[k]);
    }
}
