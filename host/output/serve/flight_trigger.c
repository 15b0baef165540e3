#include "host/output/serve/flight_trigger.h"

#include "host/analysis/findings.h"

#define SAVE_GAP_NS (300 * NS_PER_S)     // between any two findings that are saved
#define REPEAT_GAP_NS (21600 * NS_PER_S) // between two of the same, for the same tenant

enum {
    CPU_SHARE_DIVISOR = 400, // judging should take no more than one part in this many
};

FlightTrigger flight_trigger_make(void)
{
    return (FlightTrigger){
        .next_look_ns = MIN_LOOK_NS,
        .repeats = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
    };
}

void flight_trigger_clear(FlightTrigger *trigger)
{
    g_hash_table_unref(trigger->repeats);
}

bool flight_trigger_is_due(const FlightTrigger *trigger, int64_t end_ns, int64_t horizon_ns)
{
    return (end_ns >= trigger->next_look_ns || horizon_ns > trigger->looked_ns) &&
           end_ns >= trigger->next_save_ns;
}

static gboolean is_over(G_GNUC_UNUSED void *finding, void *again_ns, void *now_ns)
{
    return GPOINTER_TO_SIZE(again_ns) <= GPOINTER_TO_SIZE(now_ns);
}

static char *finding_key(const Table *findings, size_t row)
{
    return g_strconcat(table_text(findings, row, "code"), " ", table_text(findings, row, "tenant"),
                       NULL);
}

static bool has_news(const FlightTrigger *trigger, const Table *critical)
{
    for (size_t row = 0; row < table_length(critical); row++) {
        g_autofree char *key = finding_key(critical, row);
        if (!g_hash_table_contains(trigger->repeats, key))
            return true;
    }
    return false;
}

// Gives the worst critical finding that was not saved lately, if there is one. All the critical
// ones will be in the same file, so they count as saved too.
static Table *take_news(FlightTrigger *trigger, const Table *findings, int64_t now_ns)
{
    Table *worst = table_new_like(findings);
    for (size_t row = 0; row < table_length(findings); row++) {
        g_autofree char *key = finding_key(findings, row);
        if (!g_str_equal(table_text(findings, row, "severity"), "critical") ||
            g_hash_table_contains(trigger->repeats, key))
            continue;
        g_hash_table_insert(trigger->repeats, g_steal_pointer(&key),
                            GSIZE_TO_POINTER(now_ns + REPEAT_GAP_NS));
        if (table_length(worst) == 0) {
            table_add_row(worst, findings, row);
            trigger->next_save_ns = now_ns + SAVE_GAP_NS;
        }
    }
    return worst;
}

Table *flight_trigger_look(FlightTrigger *trigger, Recording *recording, int64_t start_ns,
                           GError **error)
{
    int64_t cpu_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID);
    int64_t end_ns = recording_extent(recording).end_ns;
    int64_t unseen_ns = MAX(trigger->looked_ns, start_ns);
    Span window = { MAX(unseen_ns, end_ns - MAX_LOOK_GAP_NS - MIN_LOOK_NS), end_ns };
    trigger->looked_ns = end_ns;
    trigger->next_look_ns = end_ns + MAX_LOOK_GAP_NS;
    if (!recording_set_window(recording, window, error))
        return NULL;
    g_autoptr(Analysis) analysis = analysis_new(recording, NULL, error);
    g_autoptr(Table) critical = analysis ? findings_list_incidents(analysis, error) : NULL;
    if (!critical)
        return NULL;
    int64_t gap_ns = (clock_now_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns) * CPU_SHARE_DIVISOR;
    trigger->next_look_ns = end_ns + CLAMP(gap_ns, MIN_LOOK_NS, MAX_LOOK_GAP_NS);

    g_hash_table_foreach_remove(trigger->repeats, is_over, GSIZE_TO_POINTER(end_ns));
    if (!has_news(trigger, critical))
        return table_new_like(critical);
    g_autoptr(Table) findings = findings_compute(analysis, error);
    return findings ? take_news(trigger, findings, end_ns) : NULL;
}
