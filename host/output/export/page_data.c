#include "host/output/export/page_data.h"

#include "host/analysis/findings.h"
#include "host/analysis/lost.h"
#include "host/analysis/stacks.h"
#include "host/analysis/views.h"
#include "host/analysis/wall_clock.h"
#include "host/output/escape.h"
#include "host/output/export/page_findings.h"
#include "host/output/export/page_samples.h"
#include "host/output/export/page_steps.h"
#include "host/output/output.h"

#include <inttypes.h>
#include <math.h>

extern const char page_usage_sql[];

enum {
    MAX_STALLS = 2000,
    MAX_WEIGHT = 1000,
};

typedef struct {
    FILE *out;
    Analysis *analysis;
    Recording *recording;
    PageTexts *texts;
} Page;

static void write_text(const Page *page, const char *name, const char *text)
{
    g_autoptr(GString) json = g_string_new(NULL);
    escape_append_json(json, text ?: "");
    fprintf(page->out, ",\"%s\": %s", name, json->str);
}

static bool write_table(const Page *page, const char *name, Table *table, GError **error)
{
    fprintf(page->out, ",\"%s\": ", name);
    return table && output_json(page->out, table, error);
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

static void write_filters(const Page *page)
{
    const Filter *filter = analysis_filter(page->analysis);
    const char *const pairs[][2] = {
        { "--victim", filter->victim },   { "--exit", filter->reason },
        { "--process", filter->process }, { "--from", filter->from },
        { "--to", filter->to },
    };
    g_autoptr(GString) text = g_string_new(filter->includes_idle ? " --idle" : "");
    for (const char *const *tenant = filter->tenants; tenant && *tenant; tenant++)
        g_string_append_printf(text, " --tenant %s", *tenant);
    for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++)
        if (pairs[i][1])
            g_string_append_printf(text, " %s %s", pairs[i][0], pairs[i][1]);
    write_text(page, "filters", text->str);
    write_text(page, "report_command", analysis_report_command(page->analysis));
}

static bool write_verdict(const Page *page, Table *findings, GError **error)
{
    g_autofree char *verdict = findings_verdict(page->analysis);
    g_autofree char *gaps = verdict_gaps(page->analysis);
    write_text(page, "verdict", verdict);
    write_text(page, "gaps", gaps);
    return write_table(page, "findings", findings, error);
}

static bool write_views(const Page *page, GError **error)
{
    for (const View *const *view = all_views; *view; view++) {
        // The findings are there already, and the steps have all that `steal` has.
        if (!(*view)->is_on_page || g_strv_contains(COLUMNS("findings", "steal"), (*view)->name))
            continue;
        g_autoptr(Table) table = select_view(page->analysis, *view, error);
        if (!write_table(page, (*view)->name, table, error))
            return false;
    }
    return true;
}

// The one row of `scope` tells what the page was made from, and its warnings are those about the
// stacks.
static bool write_scope(const Page *page, GError **error)
{
    g_autoptr(Table) host = analysis_select(
        page->analysis, "SELECT key, value FROM meta WHERE value NOT NULL", NULL, 0, error);
    if (!write_table(page, "host_info", host, error))
        return false;
    g_autoptr(Table) scope = analysis_select(
        page->analysis,
        "SELECT has_tenants, (SELECT key FROM tenant WHERE id = victim) AS victim,"
        " EXISTS (SELECT 0 FROM wait UNION ALL SELECT 0 FROM stall) AS measures_stalls,"
        " EXISTS (SELECT 0 FROM blame) AS knows_culprits"
        " FROM filter",
        NULL, 0, error);
    return scope && stacks_warn(page->analysis, scope, error) &&
           write_table(page, "scope", scope, error);
}

// All the rows as one flat array: a text by its number, and a time in microseconds.
static bool write_packed(const Page *page, const char *name, sqlite3_stmt *query, GError **error)
{
    sqlite3_reset(query);
    fprintf(page->out, ",\"%s\": [", name);
    GError *fault = NULL;
    for (const char *comma = ""; recording_next(page->recording, query, &fault);)
        for (int i = 0; i < sqlite3_column_count(query); i++, comma = ",") {
            int64_t number =
                sqlite3_column_type(query, i) == SQLITE_TEXT
                    ? page_texts_number(page->texts, (const char *)sqlite3_column_text(query, i))
                    : llround(sqlite3_column_double(query, i) / 1000);
            fprintf(page->out, "%s%" PRId64, comma, number);
        }
    fputc(']', page->out);
    return ended_without(fault, error);
}

// What reads each step.
typedef struct {
    sqlite3_stmt *usage;
    sqlite3_stmt *lost;
    PageSamples *samples;
    int64_t mean_step_ns;
} Readers;

static bool move_window(const Page *page, Span span, bool *has_losses, GError **error)
{
    if (!recording_set_window(page->recording, span, error))
        return false;
    *has_losses |= recording_has_losses(page->recording); // so that queries go around the damage
    return true;
}

// The step that ends a period has the lost time of all the steps since PERIOD_START_NS. Times of
// day are in the zone of the export, as in the findings.
static bool write_step(const Page *page, const PageStep *step, int64_t period_start_ns,
                       const Readers *readers, GError **error)
{
    Span span = step->span, period = { period_start_ns, span.end_ns };
    bool has_losses = false;
    // A short step is mostly an incident, whose few samples deserve their callers.
    unsigned weight = CLAMP(readers->mean_step_ns / step->duration_ns, 1, MAX_WEIGHT);
    fprintf(page->out,
            "{\"start_ns\": %" PRId64 ",\"end_ns\": %" PRId64 ",\"duration_ns\": %" PRId64,
            span.start_ns, span.end_ns, step->duration_ns);
    g_autofree char *offset = wall_clock_format(page->recording, span.start_ns, "%:z");
    write_text(page, "zone_offset", offset);
    if (!move_window(page, span, &has_losses, error) ||
        !write_packed(page, "usage", readers->usage, error) ||
        !page_samples_add_step(readers->samples, weight, error))
        return false;
    if (step->ends_period &&
        ((period.start_ns < span.start_ns && !move_window(page, period, &has_losses, error)) ||
         !write_packed(page, "lost", readers->lost, error)))
        return false;
    fprintf(page->out, "%s}", has_losses ? ",\"is_damaged\": true" : "");
    return true;
}

static bool write_steps(const Page *page, const Table *findings, GError **error)
{
    Span window = recording_window(page->recording);
    g_autoptr(GArray) steps = page_steps_list(page->analysis, findings, error);
    g_autoptr(PageSamples) samples = page_samples_new(page->analysis, page->texts);
    if (!steps || !lost_define(page->analysis, error))
        return false;
    g_autoptr(sqlite3_stmt) usage =
        recording_query(page->recording, page_usage_sql, NULL, 0, error);
    g_autoptr(sqlite3_stmt) lost =
        usage ? recording_query(page->recording,
                                "SELECT tenant_key, cause, culprit_key, lost_ns FROM lost", NULL, 0,
                                error)
              : NULL;
    if (!lost)
        return false;
    fputs(",\"steps\": [", page->out);
    Readers readers = { usage, lost, samples,
                        (window.end_ns - window.start_ns) / MAX(steps->len, 1) };
    int64_t period_start_ns = 0;
    for (unsigned i = 0; i < steps->len; i++) {
        const PageStep *step = &g_array_index(steps, PageStep, i);
        if (i == 0 || step[-1].ends_period)
            period_start_ns = step->span.start_ns;
        fputs(i ? ",\n" : "", page->out);
        if (!write_step(page, step, period_start_ns, &readers, error))
            return false;
    }
    fputs("],\n\"samples\": ", page->out);
    return recording_set_window(page->recording, window, error) &&
           page_samples_write(samples, page->out, error);
}

// Of the tenants that the rest of the data mentions, and no others.
static bool write_names(const Page *page, GError **error)
{
    g_autoptr(Table) all = analysis_select(
        page->analysis, "SELECT name AS tenant, key AS tenant_key, kind FROM tenant", NULL, 0,
        error);
    if (!all)
        return false;
    g_autoptr(Table) mentioned = table_new_like(all);
    for (size_t row = 0; row < table_length(all); row++)
        if (page_texts_have(page->texts, table_text(all, row, "tenant_key")))
            table_add_row(mentioned, all, row);
    return write_table(page, "names", mentioned, error);
}

bool page_data_write(FILE *out, Analysis *analysis, GError **error)
{
    g_autoptr(PageTexts) texts = page_texts_new();
    Page page = { out, analysis, analysis_recording(analysis), texts };
    g_autofree char *zone =
        wall_clock_format(page.recording, recording_window(page.recording).start_ns, "%Z");
    fputs("{\"version\": 1", out);
    write_text(&page, "zone", zone);
    write_filters(&page);
    // Findings and steps move the window, which drops its sums, so the views come first.
    if (!write_views(&page, error) || !write_scope(&page, error))
        return false;
    g_autoptr(Table) findings = page_findings_list(analysis, error);
    if (!findings || !write_verdict(&page, findings, error) ||
        !write_steps(&page, findings, error) || !write_names(&page, error))
        return false;
    fputs(",\"texts\": ", out);
    page_texts_write(texts, out);
    fputc('}', out);
    return true;
}
