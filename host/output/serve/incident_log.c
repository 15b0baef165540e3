#include "host/output/serve/incident_log.h"

#include "host/analysis/incident_list.h"

#include <math.h>

#define CALM_NS (3 * NS_PER_S) // `incident_gap_s` of finding_thresholds.sql

// An incident that the next look may find to go on.
typedef struct {
    RowId id;
    const char *code; // interned
    RowId tenant;
    RowId culprit;
    Span span;
    double lost_ns;
    bool is_critical;
} Entry;

struct IncidentLog {
    Writer *writer;
    GArray *entries;
};

IncidentLog *incident_log_new(Writer *writer)
{
    IncidentLog *log = g_new(IncidentLog, 1);
    *log = (IncidentLog){ writer, g_array_new(false, false, sizeof(Entry)) };
    writer_set_meta(writer, field_figure("logs_incidents", 1));
    return log;
}

void incident_log_free(IncidentLog *log)
{
    g_array_unref(log->entries);
    g_free(log);
}

static GHashTable *map_keys_to_ids(Recording *recording)
{
    GHashTable *ids = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(sqlite3_stmt) tenants =
        recording_query(recording, "SELECT key, id FROM tenant WHERE key NOT NULL", NULL, 0, NULL);
    while (tenants && recording_next(recording, tenants, NULL))
        g_hash_table_insert(ids, g_strdup((const char *)sqlite3_column_text(tenants, 0)),
                            GSIZE_TO_POINTER(sqlite3_column_int64(tenants, 1)));
    return ids;
}

static Entry read_fault(const Table *faults, size_t row, GHashTable *ids)
{
    Span span = incident_span(faults, row);
    return (Entry){
        .code = g_intern_string(table_text(faults, row, "code")),
        .tenant =
            GPOINTER_TO_SIZE(g_hash_table_lookup(ids, table_text(faults, row, "tenant_key") ?: "")),
        .culprit = GPOINTER_TO_SIZE(
            g_hash_table_lookup(ids, table_text(faults, row, "culprit_key") ?: "")),
        .span = span,
        .lost_ns = table_real(faults, row, "lost_fraction") * (double)span_length_ns(span),
        .is_critical = incident_is_critical(faults, row),
    };
}

// A culprit may be known only by how the trouble began. It is the same incident that goes on.
static Entry *find_entry(const IncidentLog *log, const Entry *fault)
{
    Span near = { fault->span.start_ns - CALM_NS, fault->span.end_ns + CALM_NS };
    for (unsigned i = log->entries->len; i-- > 0;) {
        Entry *entry = &g_array_index(log->entries, Entry, i);
        if (entry->tenant == fault->tenant && span_overlaps(entry->span, near) &&
            entry->code == fault->code && (!fault->culprit || entry->culprit == fault->culprit))
            return entry;
    }
    return NULL;
}

// Looks may overlap, and what they share counts once.
static void draw_out(Entry *entry, const Entry *fault)
{
    int64_t shared_ns = MAX(span_length_ns(span_intersect(entry->span, fault->span)), 0);
    entry->lost_ns +=
        fault->lost_ns * (1 - (double)shared_ns / (double)MAX(span_length_ns(fault->span), 1));
    entry->span = (Span){ MIN(entry->span.start_ns, fault->span.start_ns),
                          MAX(entry->span.end_ns, fault->span.end_ns) };
    entry->is_critical |= fault->is_critical;
}

// Without WORDS, it keeps those that it has.
static void put(const IncidentLog *log, const Entry *entry, const char *words)
{
    double impact = entry->lost_ns / (double)MAX(span_length_ns(entry->span), 1);
    const Field fields[] = {
        field_id("id", entry->id),
        field_bits("start_ns", entry->span.start_ns),
        field_bits("end_ns", entry->span.end_ns),
        field_text("severity", entry->is_critical ? "critical" : "warning"),
        field_figure("impact_ppm", isfinite(impact) ? llround(impact * 1e6) : UNKNOWN),
        field_text("code", entry->code),
        field_id("tenant", entry->tenant),
        field_id("culprit", entry->culprit),
        field_text("finding", words),
    };
    writer_put_fields(log->writer, "incident", fields, G_N_ELEMENTS(fields) - !words);
}

void incident_log_add(IncidentLog *log, Analysis *analysis, const Table *faults)
{
    Recording *recording = analysis_recording(analysis);
    for (unsigned i = log->entries->len; i-- > 0;)
        if (g_array_index(log->entries, Entry, i).span.end_ns + CALM_NS <=
            recording_window(recording).start_ns)
            g_array_remove_index(log->entries, i);
    if (table_length(faults) == 0)
        return;

    g_autoptr(GHashTable) ids = map_keys_to_ids(recording);
    for (size_t row = 0; row < table_length(faults); row++) {
        Entry fault = read_fault(faults, row, ids);
        Entry *entry = find_entry(log, &fault);
        if (entry) {
            draw_out(entry, &fault);
            put(log, entry, NULL);
            continue;
        }
        fault.id = writer_new_id(log->writer);
        g_array_append_val(log->entries, fault);
        put(log, &fault, table_text(faults, row, "finding"));
    }
}
