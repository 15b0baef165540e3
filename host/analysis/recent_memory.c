#include "host/analysis/recent_memory.h"

extern const char recent_memory_sql[];

#define LIFE_NS (300 * NS_PER_S)

// Those of recent_memory.sql, after the key and the time.
static const char *const columns[] = { "resident_bytes", "swapped_bytes", "major_faults_rate" };

typedef struct {
    int64_t time_ns;
    Figure figures[G_N_ELEMENTS(columns)];
} MemoryReading;

struct RecentMemory {
    GHashTable *readings; // by the tenant's key
    int64_t end_ns;
};

RecentMemory *recent_memory_new(void)
{
    RecentMemory *recent = g_new(RecentMemory, 1);
    *recent = (RecentMemory){ g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free) };
    return recent;
}

void recent_memory_free(RecentMemory *recent)
{
    g_hash_table_unref(recent->readings);
    g_free(recent);
}

static gboolean is_stale(G_GNUC_UNUSED void *key, void *reading, void *recent)
{
    return ((MemoryReading *)reading)->time_ns < ((RecentMemory *)recent)->end_ns - LIFE_NS;
}

void recent_memory_read(RecentMemory *recent, Recording *recording, int64_t end_ns)
{
    if (end_ns < recent->end_ns) {
        g_hash_table_remove_all(recent->readings);
        recent->end_ns = 0;
    }
    Span unread = { MAX(recent->end_ns, end_ns - LIFE_NS), end_ns };
    recent->end_ns = end_ns;
    g_hash_table_foreach_remove(recent->readings, is_stale, recent);
    g_autoptr(sqlite3_stmt) query =
        unread.start_ns < end_ns && recording_set_window(recording, unread, NULL)
            ? recording_query(recording, recent_memory_sql, NULL, 0, NULL)
            : NULL;
    while (query && recording_next(recording, query, NULL)) {
        MemoryReading *reading = g_new(MemoryReading, 1);
        reading->time_ns = sqlite3_column_int64(query, 1);
        for (int i = 0; i < (int)G_N_ELEMENTS(columns); i++)
            reading->figures[i] = sqlite3_column_type(query, 2 + i) == SQLITE_NULL
                                      ? UNKNOWN
                                      : sqlite3_column_int64(query, 2 + i);
        g_hash_table_insert(recent->readings, g_strdup((const char *)sqlite3_column_text(query, 0)),
                            reading);
    }
}

void recent_memory_fill(const RecentMemory *recent, Table *overview)
{
    for (size_t row = 0; row < table_length(overview); row++) {
        const MemoryReading *reading =
            g_hash_table_lookup(recent->readings, table_text(overview, row, "tenant_key") ?: "");
        if (!reading || table_figure(overview, row, columns[0]) >= 0)
            continue;
        for (size_t i = 0; i < G_N_ELEMENTS(columns); i++)
            table_set_figure(overview, row, columns[i], reading->figures[i]);
    }
}
