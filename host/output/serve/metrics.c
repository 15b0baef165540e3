#include "host/output/serve/metrics.h"

#include "host/analysis/views.h"
#include "host/output/serve/metric_store.h"

#include <math.h>

struct Metrics {
    MetricStore *store;
    int64_t end_ns; // of the last window
    int64_t observed_ns;
};

// The rows for a run of a view's families that have the same SQL.
typedef struct {
    const Family *first, *end;
    Table *table;
} Selection;

Metrics *metrics_new(void)
{
    Metrics *metrics = g_new0(Metrics, 1);
    metrics->store = metric_store_new();
    return metrics;
}

void metrics_free(Metrics *metrics)
{
    metric_store_free(metrics->store);
    g_free(metrics);
}

int64_t metrics_end_ns(const Metrics *metrics)
{
    return metrics->end_ns;
}

unsigned metrics_tenant_count(const Metrics *metrics)
{
    return metric_store_tenant_count(metrics->store);
}

// Where a family's columns are in a table. A large host has tens of thousands of rows.
typedef struct {
    const Family *family;
    const Table *table;
    int labels[MAX_FAMILY_LABELS], label_count;
    int columns[MAX_FAMILY_COLUMNS], column_count;
    int where;
    double scale; // to whole units, of which a ratio has a billion
    bool is_own;
} Reader;

static Reader reader_make(const Family *family, const Table *table)
{
    Reader reader = {
        family,
        table,
        .where = family->where ? table_column(table, family->where) : -1,
        .scale = g_str_has_suffix(family->name, "_ratio") ? 1e9 : 1,
        .is_own = g_str_equal(table_view(table), "quality"),
    };
    for (int i = 0; i < MAX_FAMILY_LABELS && family->labels[i].column; i++)
        reader.labels[reader.label_count++] = table_column(table, family->labels[i].column);
    for (int i = 0; i < MAX_FAMILY_COLUMNS && family->columns[i].column; i++)
        reader.columns[reader.column_count++] = table_column(table, family->columns[i].column);
    return reader;
}

// Gives false if the row lacks one.
static bool read_labels(const Reader *reader, size_t row, const char **texts)
{
    for (int i = 0; i < reader->label_count; i++) {
        Cell cell = table_cell(reader->table, row, reader->labels[i]);
        texts[i] = cell.kind == CELL_TEXT ? cell.text : reader->family->labels[i].if_null;
        if (!texts[i])
            return false;
    }
    return true;
}

static Figure read_figure(Cell cell, double scale)
{
    if (cell.kind == CELL_INTEGER && scale == 1)
        return cell.integer;
    if (cell.kind != CELL_INTEGER && cell.kind != CELL_REAL)
        return UNKNOWN;
    double figure = scale * (cell.kind == CELL_REAL ? cell.real : (double)cell.integer);
    return figure >= 0 && figure < 0x1p63 ? llround(figure) : UNKNOWN;
}

static void add_row(MetricStore *store, const Reader *reader, size_t row)
{
    const Family *family = reader->family;
    Observation observation = { family };
    if (!read_labels(reader, row, observation.texts) ||
        (reader->where >= 0 && read_figure(table_cell(reader->table, row, reader->where), 1) != 1))
        return;
    observation.tenant = reader->is_own ? NULL : observation.texts[0];

    Figure amounts[MAX_FAMILY_COLUMNS] = { 0 };
    int count = reader->column_count;
    for (int i = 0; i < count; i++) {
        amounts[i] = read_figure(table_cell(reader->table, row, reader->columns[i]), reader->scale);
        observation.rank = MAX(observation.rank, amounts[i]);
    }
    if (family->kind == FAMILY_HISTOGRAM) {
        observation.count = MAX(amounts[HISTOGRAM_COUNT], 0);
        observation.high_ns = amounts[HISTOGRAM_HIGH] < 0 ? INT64_MAX : amounts[HISTOGRAM_HIGH];
        count = HISTOGRAM_SUM + 1;
    }
    for (int i = 0; i < count; i++) {
        observation.column_label = family->columns[i].label;
        observation.amount = amounts[i];
        if (observation.amount >= 0)
            metric_store_add(store, &observation);
    }
}

static void add_table(Metrics *metrics, const Family *family, const Table *table)
{
    Reader reader = reader_make(family, table);
    for (size_t row = 0, length = table_length(table); row < length; row++)
        add_row(metrics->store, &reader, row);
}

// Each column is named by its expression.
static void add_column(GString *list, const char *expression)
{
    g_autofree char *column = g_strdup_printf("%s AS \"%s\"", expression, expression);
    if (!strstr(list->str, column))
        g_string_append_printf(list, "%s%s", list->len ? ", " : "", column);
}

// Only the columns that the families need, which costs far less than the whole.
static Table *select_rows(Analysis *analysis, const View *view, Selection selection, GError **error)
{
    g_autoptr(GString) list = g_string_new(NULL);
    for (const Family *family = selection.first; family < selection.end; family++) {
        for (size_t i = 0; i < MAX_FAMILY_LABELS && family->labels[i].column; i++)
            add_column(list, family->labels[i].column);
        for (size_t i = 0; i < MAX_FAMILY_COLUMNS && family->columns[i].column; i++)
            add_column(list, family->columns[i].column);
        if (family->where)
            add_column(list, family->where);
    }
    // Under an ORDER BY, even one that does nothing, SQLite drops that of the view.
    g_autofree char *sql = g_strdup_printf("SELECT %s FROM (%s) ORDER BY NULL", list->str,
                                           selection.first->sql ?: view->sql);
    sqlite3_stmt *query = recording_query(analysis_recording(analysis), sql, NULL, 0, error);
    return query ? analysis_rows(analysis, view->name, query, error) : NULL;
}

static bool select_view(Analysis *analysis, const View *view, GArray *selections, GError **error)
{
    for (Selection next = { .end = view->metrics }; next.end->name;) {
        for (next.first = next.end; next.end->name && !g_strcmp0(next.end->sql, next.first->sql);)
            next.end++;
        if (!next.first->sql && !view->sql)
            continue;
        if (!(next.table = select_rows(analysis, view, next, error)))
            return false;
        g_array_append_val(selections, next);
    }
    return true;
}

static void selection_clear(void *selection)
{
    table_free(((Selection *)selection)->table);
}

// Every view is computed before any is added, so a failure counts nothing twice.
static GArray *select_views(Recording *recording, GError **error)
{
    g_autoptr(GArray) selections = g_array_new(false, false, sizeof(Selection));
    g_array_set_clear_func(selections, selection_clear);
    g_autoptr(Analysis) analysis = analysis_new(recording, NULL, error);
    for (const View *const *view = all_views; analysis && *view; view++)
        if (!select_view(analysis, *view, selections, error))
            return NULL;
    return analysis ? g_steal_pointer(&selections) : NULL;
}

bool metrics_update(Metrics *metrics, Recording *recording, GError **error)
{
    Span window = { metrics->end_ns, recording_extent(recording).end_ns };
    if (window.end_ns <= window.start_ns)
        return true;
    if (!recording_set_window(recording, window, error))
        return false;
    g_autoptr(GArray) selections = select_views(recording, error);
    if (!selections)
        return false;
    window = recording_window(recording);
    metrics->observed_ns += window.end_ns - window.start_ns;
    metrics->end_ns = window.end_ns;
    metric_store_begin(metrics->store, window);
    for (unsigned i = 0; i < selections->len; i++) {
        const Selection *selection = &g_array_index(selections, Selection, i);
        for (const Family *family = selection->first; family < selection->end; family++)
            add_table(metrics, family, selection->table);
    }
    metric_store_settle(metrics->store);
    return true;
}

void metrics_add_incidents(Metrics *metrics, const Table *incidents)
{
    for (const Family *family = view_find("findings", NULL)->metrics; family->name; family++)
        add_table(metrics, family, incidents);
    metric_store_settle(metrics->store);
}

static void write_families(const Metrics *metrics, bool is_leading, MetricText *page)
{
    for (const View *const *view = all_views; *view; view++)
        for (const Family *family = (*view)->metrics; family->name; family++)
            if (family->is_leading == is_leading)
                metric_store_write(metrics->store, family, page);
}

static void write_single(MetricText *page, const Family *family, const char *labels, int64_t value)
{
    metric_text_begin(page, family);
    metric_text_add(page, labels, value);
}

GBytes *metrics_render(const Metrics *metrics, int64_t time_ms)
{
    static const Family observed = { "virtprof_observed_seconds_total",
                                     "Time that the other counters cover." };
    static const Family dropped = { "virtprof_rows_dropped_total",
                                    "Rows that got no series of their own." };
    static const Family build = { "virtprof_build_info", "The version of virtprof." };

    MetricText page = metric_text_make(time_ms);
    write_families(metrics, true, &page);
    write_families(metrics, false, &page);
    write_single(&page, &observed, "", metrics->observed_ns);
    write_single(&page, &dropped, "", metric_store_dropped_count(metrics->store));
    write_single(&page, &build, "version=\"" VIRTPROF_VERSION "\"", 1);
    return g_string_free_to_bytes(page.text);
}
