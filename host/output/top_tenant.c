#include "host/output/top_tenant.h"

#include "host/analysis/findings.h"
#include "host/analysis/views.h"
#include "host/output/grid.h"
#include "host/output/prose.h"

enum {
    SUMMARY_FINDINGS = 2,
    SUMMARY_CULPRIT_FUNCTIONS = 3,
    MOST_ROWS = 1000,
};

typedef struct {
    TopPage *page;
    Analysis *analysis;
    const Table *overview;   // of one row
    const char *const *keys; // the tenant's alone
    const char *incident;
} Subject;

struct TopTab {
    const char *title;
    bool (*add)(const Subject *subject, const TopTab *tab, GError **error);
    const char *view;
    char key;
    bool is_of_culprits; // its samples are those that were taken while the tenant waited
};

static bool choose_samples(const Subject *subject, bool is_of_culprits, GError **error)
{
    Filter filter = *analysis_filter(subject->analysis);
    filter.tenants = is_of_culprits ? NULL : subject->keys;
    filter.victim = is_of_culprits ? subject->keys[0] : NULL;
    return analysis_refilter(subject->analysis, &filter, error);
}

// The tenant's own name would only take up room.
static void add_rows(TopPage *page, Table *table, bool is_of_culprits)
{
    g_autoptr(GArray) layout = g_array_new(true, true, sizeof(Display));
    for (const Display *display = table_layout(table); display->column; display++)
        if (is_of_culprits || !g_strv_contains(COLUMNS("tenant", "victim"), display->column))
            g_array_append_val(layout, *display);
    table_set_layout(table, (const Display *)layout->data);

    g_autoptr(Grid) grid = grid_new(table, page->width);
    top_page_add_line(page, grid_heading(grid), STYLE_HEADING);
    for (size_t row = 0; row < table_length(table); row++)
        top_page_add_line(page, grid_row(grid, row), STYLE_PLAIN);
    table_set_layout(table, NULL);
}

static bool add_section(const Subject *subject, const char *view, TopSection section,
                        bool is_of_culprits, GError **error)
{
    g_autoptr(Table) table = view_table(subject->analysis, view, error);
    if (!table || table_length(table) == 0)
        return table;
    table_truncate(table, section.most_rows);
    top_page_add_line(subject->page, section.title, STYLE_TITLE);
    add_rows(subject->page, table, is_of_culprits);
    return true;
}

static bool add_worst_findings(const Subject *subject, GError **error)
{
    g_autoptr(Table) findings = view_table(subject->analysis, "findings", error);
    if (!findings)
        return false;
    size_t row = 0;
    for (; row < MIN(table_length(findings), SUMMARY_FINDINGS) &&
           !g_str_equal(table_text(findings, row, "severity"), "note");
         row++)
        top_page_add_text(subject->page, table_text(findings, row, "finding"), STYLE_TROUBLE);
    if (row == 0 && subject->incident)
        top_page_add_text(subject->page, subject->incident, STYLE_TROUBLE);
    return true;
}

// The table above may have had to shorten its name, and to leave out its kind.
static void add_identity(const Subject *subject)
{
    g_autofree char *text = g_strdup_printf(
        "%s: %s, with the key %s", table_text(subject->overview, 0, "tenant") ?: "[unknown]",
        table_text(subject->overview, 0, "kind_and_state") ?: "tenant", subject->keys[0]);
    top_page_add_text(subject->page, text, STYLE_PLAIN);
}

static bool add_summary(const Subject *subject, G_GNUC_UNUSED const TopTab *tab, GError **error)
{
    TopSection culprits_code = { "Ran while it waited", SUMMARY_CULPRIT_FUNCTIONS };
    add_identity(subject);
    unsigned length = subject->page->lines->len;
    if (!add_worst_findings(subject, error))
        return false;
    bool has_findings = subject->page->lines->len > length;
    if (has_findings && !(choose_samples(subject, true, error) &&
                          add_section(subject, "functions", culprits_code, true, error) &&
                          choose_samples(subject, false, error)))
        return false;
    for (const View *const *view = all_views; *view; view++)
        if ((*view)->top && !add_section(subject, (*view)->name, *(*view)->top, false, error))
            return false;
    return true;
}

// A command that the terminal's edge had cut might still run, and do something else.
static void add_unbroken(TopPage *page, const char *escaped)
{
    bool fits = grid_text_width(escaped) <= page->width;
    top_page_add_line(page, fits ? escaped : "    (widen the terminal to see the command)",
                      STYLE_PLAIN);
}

static bool add_advice(const Subject *subject, const TopTab *tab, GError **error)
{
    g_autoptr(Table) findings = view_table(subject->analysis, tab->view, error);
    if (!findings)
        return false;
    TopPage *page = subject->page;
    for (size_t row = 0; row < table_length(findings); row++) {
        g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(g_free);
        prose_add_finding(lines, findings, row, page->width);
        for (unsigned i = 0; i < lines->len; i++)
            add_unbroken(page, lines->pdata[i]);
        top_page_add_line(page, "", STYLE_PLAIN);
    }
    g_autofree char *verdict = table_length(findings) > 0 ? verdict_gaps(subject->analysis)
                                                          : findings_verdict(subject->analysis);
    top_page_add_text(page, verdict ?: "", STYLE_PLAIN);
    return true;
}

static bool add_view(const Subject *subject, const TopTab *tab, GError **error)
{
    TopPage *page = subject->page;
    const View *view = view_find(tab->view, NULL);
    g_autoptr(Table) table = view_rows(subject->analysis, view, error);
    if (!table)
        return false;
    size_t length = table_length(table);
    if (length == 0) {
        g_autofree char *why = view_explain_empty(subject->analysis, view);
        g_autofree char *text = g_strdup_printf("(%s)", why);
        top_page_add_text(page, text, STYLE_PLAIN);
        return true;
    }
    table_truncate(table, MOST_ROWS);
    add_rows(page, table, tab->is_of_culprits);
    page->fixed++;
    g_autofree char *rest =
        g_strdup_printf("%zu more in report --view %s", length - table_length(table), view->name);
    if (length > MOST_ROWS)
        top_page_add_text(page, rest, STYLE_PLAIN);
    const GPtrArray *warnings = table_warnings(table);
    for (unsigned i = 0; i < warnings->len; i++)
        top_page_add_text(page, warnings->pdata[i], STYLE_TROUBLE);
    return true;
}

static const TopTab tabs[] = {
    { "summary", add_summary, NULL, TOP_SUMMARY_KEY },
    { "advice", add_advice, "findings", 'a' },
    { "threads", add_view, "threads", 't' },
    { "functions", add_view, "functions", 'f' },
    { "call tree", add_view, "callers", 'c' },
    { "ran instead", add_view, "callers", 'v', .is_of_culprits = true },
};

const TopTab *top_tenant_find_tab(int key)
{
    for (const TopTab *tab = tabs; tab < tabs + G_N_ELEMENTS(tabs); tab++)
        if (tab->key == key)
            return tab;
    return NULL;
}

static void add_tab_bar(TopPage *page, const TopTab *chosen)
{
    g_autoptr(GString) bar = g_string_new(NULL);
    for (const TopTab *tab = tabs; tab < tabs + G_N_ELEMENTS(tabs); tab++)
        g_string_append_printf(bar, tab == chosen ? "[%c %s]" : " %c %s ", tab->key, tab->title);
    top_page_add_line(page, bar->str, STYLE_TITLE);
}

bool top_tenant_add(TopPage *page, Analysis *analysis, const Table *overview, const TopTab *tab,
                    const char *incident, GError **error)
{
    top_page_add_tenants(page, overview, NULL);
    add_tab_bar(page, tab);
    top_page_fix(page);

    Filter all = *analysis_filter(analysis);
    Subject subject = { page, analysis, overview, COLUMNS(table_text(overview, 0, "tenant_key")),
                        incident };
    bool is_added =
        choose_samples(&subject, tab->is_of_culprits, error) && tab->add(&subject, tab, error);
    return analysis_refilter(analysis, &all, is_added ? error : NULL) && is_added;
}
