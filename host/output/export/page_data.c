#include "host/output/export/page_data.h"

#include "host/analysis/findings.h"
#include "host/analysis/lost.h"
#include "host/analysis/overview.h"
#include "host/analysis/views.h"
#include "host/analysis/wall_clock.h"
#include "host/output/escape.h"
#include "host/output/export/flame.h"
#include "host/output/output.h"

#include <inttypes.h>
#include <string.h>

enum {
    TIMELINE_STEPS = 120,
    MAX_FLAME_NODES = 200000,
    MAX_STALLS = 2000,
};

static void write_text(FILE *out, const char *text)
{
    g_autoptr(GString) json = g_string_new(NULL);
    escape_append_json(json, text ?: "");
    fputs(json->str, out);
}

static bool write_member(FILE *out, const char *name, Table *taken, GError **error)
{
    g_autoptr(Table) table = taken;
    fprintf(out, ",\"%s\": ", name);
    return table && output_json(out, table, error);
}

static bool write_selection(FILE *out, const char *name, Analysis *analysis, const char *sql,
                            GError **error)
{
    return write_member(out, name, analysis_select(analysis, sql, NULL, 0, error), error);
}

// Stalls are the only rows that grow with the length of a recording. The host's own come last,
// since any job of low priority has long ones.
static Table *select_view(Analysis *analysis, const View *view, GError **error)
{
    if (!g_str_equal(view->name, "stalls"))
        return view_rows(analysis, view, error);
    g_autofree char *sql =
        g_strdup_printf("SELECT * FROM (%s) ORDER BY tenant_key IN (SELECT key FROM tenant"
                        " WHERE kind IN ('vm', 'container')) DESC, duration_ns DESC, start_ns",
                        view->sql);
    Table *table = view_rows(analysis, &(View){ view->name, .sql = sql }, error);
    if (table && table_length(table) > MAX_STALLS) {
        table_warn(table, "this page has %d of the %zu stalls", MAX_STALLS, table_length(table));
        table_truncate(table, MAX_STALLS);
    }
    return table;
}

static bool write_tables(FILE *out, Analysis *analysis, GError **error)
{
    for (const View *const *view = all_views; *view; view++)
        if ((*view)->is_on_page &&
            !write_member(out, (*view)->name, select_view(analysis, *view, error), error))
            return false;
    return write_member(out, "overview", overview_compute(analysis, error), error) &&
           lost_define(analysis, error) &&
           write_selection(out, "lost", analysis, "SELECT * FROM lost", error) &&
           write_selection(out, "host_info", analysis,
                           "SELECT key, value FROM meta WHERE value NOT NULL", error);
}

// The findings give times of day in the zone of the export, so the whole page does.
static void write_texts(FILE *out, Analysis *analysis)
{
    Recording *recording = analysis_recording(analysis);
    int64_t start_ns = recording_window(recording).start_ns;
    g_autofree char *zone = wall_clock_format(recording, start_ns, "%Z");
    g_autofree char *offset = wall_clock_format(recording, start_ns, "%:z");
    g_autofree char *verdict = findings_verdict(analysis);
    g_autofree char *gaps = verdict_gaps(analysis);
    const char *const pairs[][2] = {
        { "zone", zone },
        { "zone_offset", offset },
        { "verdict", verdict },
        { "gaps", gaps },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++) {
        fprintf(out, ",\"%s\": ", pairs[i][0]);
        write_text(out, pairs[i][1]);
    }
}

// The window, cut into steps of equal length.
typedef struct {
    GHashTable *tenants; // Track by key
    double start_ns;
    double step_ns;
    unsigned steps;
} Timeline;

enum {
    PART_CPU,
    PART_WAIT,
    PART_BLOCKED,
    PART_COUNT
};

static const char *const part_columns[PART_COUNT] = { "cpu_ns", "wait_ns", "blocked_ns" };

typedef struct {
    double parts_ns[PART_COUNT][TIMELINE_STEPS];
} Track;

// An interval's time is spread over the steps that it overlaps.
static void timeline_add(Timeline *timeline, const Table *table, size_t row)
{
    const char *key = table_text(table, row, "tenant_key") ?: "";
    Track *track = g_hash_table_lookup(timeline->tenants, key);
    if (!track)
        g_hash_table_insert(timeline->tenants, g_strdup(key), track = g_new0(Track, 1));

    double from =
        ((double)table_figure(table, row, "start_ns") - timeline->start_ns) / timeline->step_ns;
    double to =
        ((double)table_figure(table, row, "end_ns") - timeline->start_ns) / timeline->step_ns;
    for (int part = 0; part < PART_COUNT; part++) {
        bool is_there = table_column(table, part_columns[part]) >= 0;
        double time_ns = is_there ? (double)table_figure(table, row, part_columns[part]) : 0;
        for (unsigned step = CLAMP(from, 0, timeline->steps);
             time_ns > 0 && from < to && step < MIN(to, timeline->steps); step++)
            track->parts_ns[part][step] +=
                time_ns * (MIN(to, step + 1) - MAX(from, step)) / (to - from);
    }
}

static bool timeline_add_view(Timeline *timeline, Analysis *analysis, const View *view,
                              GError **error)
{
    g_autoptr(Table) table = view_pages(analysis, view, error);
    if (!table)
        return false;
    GError *fault = NULL;
    do
        for (size_t row = 0; row < table_length(table); row++)
            timeline_add(timeline, table, row);
    while (table_turn_page(table, &fault));
    return ended_without(fault, error);
}

// In thousandths of a CPU.
static void write_loads(FILE *out, const Timeline *timeline, const double *time_ns)
{
    for (unsigned step = 0; step < timeline->steps; step++)
        fprintf(out, "%s%.0f", step ? "," : ",[", 1000 * time_ns[step] / timeline->step_ns);
    fputc(']', out);
}

// "timeline": [[key, cpu by step, wait by step, blocked by step], ...]
static bool write_timeline(FILE *out, Analysis *analysis, GError **error)
{
    static const View blocked = {
        "blocked", .sql = "SELECT start_ns, end_ns, key AS tenant_key, blocked_ns FROM"
                          " blocked_time_over_time AS b CROSS JOIN shown ON shown.id = b.tenant"
                          " WHERE " LOSING_ROLE
    };
    Span window = recording_window(analysis_recording(analysis));
    g_autoptr(GHashTable) tenants = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    double length_ns = (double)MAX(window.end_ns - window.start_ns, 1);
    unsigned steps = CLAMP(length_ns / 1e9 + 0.5, 1, TIMELINE_STEPS);
    Timeline timeline = { tenants, (double)window.start_ns, length_ns / steps, steps };
    if (!timeline_add_view(&timeline, analysis, view_find("timeline", NULL), error) ||
        !timeline_add_view(&timeline, analysis, &blocked, error))
        return false;

    fprintf(out, ",\"start_ns\": %" PRId64 ", \"timeline\": [", window.start_ns);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, tenants);
    void *key, *track;
    for (bool is_first = true; g_hash_table_iter_next(&iterator, &key, &track); is_first = false) {
        fputs(is_first ? "[" : ",[", out);
        write_text(out, key);
        for (int part = 0; part < PART_COUNT; part++)
            write_loads(out, &timeline, ((Track *)track)->parts_ns[part]);
        fputc(']', out);
    }
    fputs("],\n", out);
    return true;
}

// Tenants and processes are always drawn; frames with too few samples stay within their callers.
static bool is_drawn(const FlameNode *node, int64_t least)
{
    return !node->frame || node->total >= least;
}

static int64_t find_least_drawn(const Flame *flame)
{
    for (int64_t least = 1;; least *= 2) {
        unsigned depth = 0, count = 0;
        for (const FlameNode *node = flame_root(flame); node;
             node = flame_next(node, is_drawn(node, least), &depth))
            count += node->frame && is_drawn(node, least);
        if (count <= MAX_FLAME_NODES || least > INT64_MAX / 2)
            return least;
    }
}

static void write_label(FILE *out, const FlameNode *node)
{
    const NamedFrame *frame = node->frame;
    fputc('[', out);
    write_text(out, node->name);
    fputc(',', out);
    write_text(out, frame ? frame->space : node->tenant_key ? "tenant" : "process");
    fputc(',', out);
    write_text(out, frame ? frame->module : node->tenant_key);
    fprintf(out, ",%d]", frame && frame->is_inferred);
}

// "flame": {"labels": [[name, space, module or key, inferred], ...], "nodes": [depth, label, total,
// ...]}
static bool write_flame(FILE *out, Analysis *analysis, GError **error)
{
    g_autoptr(Flame) flame = flame_new(analysis, error);
    if (!flame)
        return false;
    int64_t least = find_least_drawn(flame);
    g_autoptr(GHashTable) labels = g_hash_table_new(NULL, NULL);
    g_autoptr(GString) nodes = g_string_new(NULL);

    fprintf(out, "\"flame\": {\"least\": %" PRId64 ", \"labels\": [", least);
    unsigned depth = 0;
    for (const FlameNode *node = flame_root(flame); node;
         node = flame_next(node, is_drawn(node, least), &depth)) {
        if (!is_drawn(node, least))
            continue;
        void *identity = node->frame ? (void *)node->frame : (void *)node, *label;
        if (!g_hash_table_lookup_extended(labels, identity, NULL, &label)) {
            label = GUINT_TO_POINTER(g_hash_table_size(labels));
            g_hash_table_insert(labels, identity, label);
            fputs(label ? "," : "", out);
            write_label(out, node);
        }
        g_string_append_printf(nodes, "%s%u,%u,%" PRId64, nodes->len ? "," : "", depth,
                               GPOINTER_TO_UINT(label), node->total);
    }
    fprintf(out, "],\n\"nodes\": [%s]}", nodes->str);
    return true;
}

static void write_filters(FILE *out, const Filter *filter)
{
    const char *const pairs[][2] = {
        { "--victim", filter->victim },
        { "--exit", filter->reason },
        { "--from", filter->from },
        { "--to", filter->to },
    };
    g_autoptr(GString) text = g_string_new(NULL);
    for (const char *const *tenant = filter->tenants; tenant && *tenant; tenant++)
        g_string_append_printf(text, " --tenant %s", *tenant);
    for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++)
        if (pairs[i][1])
            g_string_append_printf(text, " %s %s", pairs[i][0], pairs[i][1]);
    fputs("\"filters\": ", out);
    write_text(out, text->str);
}

bool page_data_write(FILE *out, Analysis *analysis, GError **error)
{
    fputc('{', out);
    write_filters(out, analysis_filter(analysis));
    if (!write_tables(out, analysis, error))
        return false;
    write_texts(out, analysis);
    if (!write_timeline(out, analysis, error) || !write_flame(out, analysis, error))
        return false;
    fputc('}', out);
    return true;
}
