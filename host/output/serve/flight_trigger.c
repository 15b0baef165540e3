#include "host/output/serve/flight_trigger.h"

#include "host/analysis/findings.h"

// A fault that lasts, or comes back, is saved once in this time. Each stall is an event of its own,
// so a few that are alike are saved, and then any that has a new cause or is twice as long.
#define REPEAT_GAP_NS (21600 * NS_PER_S)

enum {
    MAX_LIKE_STALLS = 4
};

// Incidents that are alike.
typedef struct {
    int64_t saved_ns; // the first of them
    int64_t seen_ns;  // the end of the last window that had one
    unsigned saves;
    int64_t longest_stall_ns;
    GSList *causes; // of the stalls that were saved
} History;

struct FlightTrigger {
    GHashTable *histories;
};

static void history_free(void *history)
{
    g_slist_free(((History *)history)->causes);
    g_free(history);
}

FlightTrigger *flight_trigger_new(void)
{
    FlightTrigger *trigger = g_new(FlightTrigger, 1);
    trigger->histories = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, history_free);
    return trigger;
}

void flight_trigger_free(FlightTrigger *trigger)
{
    g_hash_table_unref(trigger->histories);
    g_free(trigger);
}

static gboolean is_forgotten(G_GNUC_UNUSED void *key, void *value, void *now_ns)
{
    const History *history = value;
    return *(int64_t *)now_ns - (history->saved_ns ?: history->seen_ns) >= REPEAT_GAP_NS;
}

// Without BY_CULPRIT, it is that of the incidents which are the same but have none.
static History *need_history(FlightTrigger *trigger, const Table *incidents, size_t row,
                             bool by_culprit)
{
    const char *culprit = by_culprit ? table_text(incidents, row, "culprit") : NULL;
    g_autofree char *key = g_strjoin("\n", table_text(incidents, row, "code"),
                                     table_text(incidents, row, "tenant_key") ?: "", culprit,
                                     table_text(incidents, row, "culprit_key"), NULL);
    History *history = g_hash_table_lookup(trigger->histories, key);
    if (!history)
        g_hash_table_insert(trigger->histories, g_steal_pointer(&key),
                            history = g_new0(History, 1));
    return history;
}

typedef struct {
    int64_t duration_ns; // 0 if there is none
    const char *cause;   // interned
} Stall;

// Of the incident's long stalls that began from AFTER_NS on.
static Stall find_longest_stall(Recording *recording, const Table *incidents, size_t row,
                                int64_t after_ns)
{
    g_autoptr(sqlite3_stmt) query = recording_query(
        recording,
        "SELECT max(duration_ns), cause FROM tenant CROSS JOIN stall ON stall.tenant = tenant.id"
        " WHERE key = :tenant AND duration_ns >= :long_ns AND began_ns >= :after_ns"
        " AND began_ns < :end_ns AND began_ns + duration_ns > :start_ns",
        FIELDS(field_text("tenant", table_text(incidents, row, "tenant_key")),
               field_bits("long_ns", LONG_STALL_NS), field_bits("after_ns", after_ns),
               field_bits("start_ns", table_figure(incidents, row, "start_ns")),
               field_bits("end_ns", table_figure(incidents, row, "end_ns"))),
        NULL);
    if (!query || !recording_next(recording, query, NULL))
        return (Stall){ 0 };
    return (Stall){ sqlite3_column_int64(query, 0),
                    g_intern_string((const char *)sqlite3_column_text(query, 1)) };
}

static bool is_news(const History *history, int64_t start_ns, Stall stall)
{
    bool goes_on = history->seen_ns && start_ns <= history->seen_ns;
    if (!history->saves && !goes_on)
        return true;
    return stall.duration_ns &&
           (history->saves < MAX_LIKE_STALLS || !g_slist_find(history->causes, stall.cause) ||
            stall.duration_ns >= 2 * history->longest_stall_ns);
}

static void remember(History *history, Stall stall, int64_t now_ns)
{
    if (!history->saves++)
        history->saved_ns = now_ns;
    history->longest_stall_ns = MAX(history->longest_stall_ns, stall.duration_ns);
    history->causes = g_slist_prepend(history->causes, (char *)stall.cause);
}

Table *flight_trigger_take_news(FlightTrigger *trigger, Recording *recording,
                                const Table *incidents)
{
    int64_t now_ns = recording_window(recording).end_ns;
    g_hash_table_foreach_remove(trigger->histories, is_forgotten, &now_ns);
    Table *news = table_new_like(incidents);
    for (size_t row = 0; row < table_length(incidents); row++) {
        History *history = need_history(trigger, incidents, row, true);
        Stall stall = find_longest_stall(recording, incidents, row, history->seen_ns);
        if (is_news(history, table_figure(incidents, row, "start_ns"), stall)) {
            remember(history, stall, now_ns);
            table_add_row(news, incidents, row);
        }
        history->seen_ns = now_ns;
    }
    // A culprit may be known only by how the trouble began. It is the same incident that goes on.
    for (size_t row = 0; row < table_length(incidents); row++)
        need_history(trigger, incidents, row, false)->seen_ns = now_ns;
    return news;
}
