#include "host/output/serve/metrics.h"

#include "host/analysis/views.h"

#include <inttypes.h>

#define EXPIRY_NS (300 * NS_PER_S)       // of a tenant, and of a selective family's series
#define IDLE_EXPIRY_NS (3600 * NS_PER_S) // of any other series of a tenant that lives on
#define OTHER "[other]"

enum {
    MAX_TENANTS = 4096,
    MAX_LABEL_CHARACTERS = 200,
    MAX_SERIES = 64,          // of one tenant in one family
    MAX_SELECTIVE_SERIES = 5, // and in a selective one,
    MIN_SELECTIVE_PERCENT = 1 // where a row has to be this much of the window to get a series
};

typedef struct {
    const Family *family;
    int64_t value;
    int64_t recent;  // what the last window that renewed it added
    int64_t seen_ns; // when that was
    char labels[];   // as they are printed
} Counter;

typedef struct {
    int64_t seen_ns;
    GPtrArray *counters;
} Holder;

struct Metrics {
    GHashTable *tenants; // of Holder, by name
    Holder *own;
    int64_t start_ns, end_ns; // of the last window
    int64_t observed_ns;
    uint64_t rows_dropped;
    GString *labels;
};

static Holder *holder_new(void)
{
    Holder *holder = g_new0(Holder, 1);
    holder->counters = g_ptr_array_new_with_free_func(g_free);
    return holder;
}

static void holder_free(void *data)
{
    Holder *holder = data;
    g_ptr_array_unref(holder->counters);
    g_free(holder);
}

Metrics *metrics_new(void)
{
    Metrics *metrics = g_new0(Metrics, 1);
    metrics->tenants = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, holder_free);
    metrics->own = holder_new();
    metrics->labels = g_string_new(NULL);
    return metrics;
}

void metrics_free(Metrics *metrics)
{
    g_hash_table_unref(metrics->tenants);
    holder_free(metrics->own);
    g_string_free(metrics->labels, true);
    g_free(metrics);
}

int64_t metrics_end_ns(const Metrics *metrics)
{
    return metrics->end_ns;
}

unsigned metrics_tenant_count(const Metrics *metrics)
{
    return g_hash_table_size(metrics->tenants);
}

static size_t count_plain_bytes(const char *text)
{
    size_t count = 0;
    while (g_ascii_isprint(text[count]) && text[count] != '"' && text[count] != '\\')
        count++;
    return count;
}

// A tenant's bytes, as a label can have them. Names that come out the same must share their series.
static void append_value(GString *out, const char *text)
{
    size_t plain = count_plain_bytes(text);
    if (!text[plain]) {
        g_string_append_len(out, text, MIN(plain, MAX_LABEL_CHARACTERS));
        return;
    }
    g_autofree char *mended = g_utf8_validate(text, -1, NULL) ? NULL : g_utf8_make_valid(text, -1);
    const char *at = mended ?: text;
    for (int count = 0; *at && count < MAX_LABEL_CHARACTERS; count++, at = g_utf8_next_char(at)) {
        if (*at == '"' || *at == '\\')
            g_string_append_c(out, '\\');
        gunichar character = g_utf8_get_char(at);
        g_string_append_unichar(out, g_unichar_iscntrl(character) ? 0xfffd : character);
    }
}

static void append_label(GString *out, const char *label, const char *text)
{
    g_string_append(g_string_append(g_string_append(out, out->len ? "," : ""), label), "=\"");
    append_value(out, text);
    g_string_append_c(out, '"');
}

static Holder *find_holder(Metrics *metrics, const char *tenant)
{
    append_value(g_string_truncate(metrics->labels, 0), tenant);
    Holder *holder = g_hash_table_lookup(metrics->tenants, metrics->labels->str);
    if (!holder && g_hash_table_size(metrics->tenants) < MAX_TENANTS) {
        holder = holder_new();
        g_hash_table_insert(metrics->tenants, g_strdup(metrics->labels->str), holder);
    }
    if (holder)
        holder->seen_ns = metrics->end_ns;
    return holder;
}

static bool is_weaker(const Counter *a, const Counter *b)
{
    return a->seen_ns != b->seen_ns ? a->seen_ns < b->seen_ns : a->recent < b->recent;
}

// In a full family, the series that has gone longest without a row gives way, unless it had one in
// this window. In a selective family only large rows count, and one in the last window is enough,
// unless the newcomer is twice as large.
static bool make_room(Metrics *metrics, Holder *holder, const Family *family, int64_t amount)
{
    Counter *weakest = NULL;
    unsigned count = 0;
    for (unsigned i = 0; i < holder->counters->len; i++) {
        Counter *counter = holder->counters->pdata[i];
        if (counter->family == family && (!count++ || is_weaker(counter, weakest)))
            weakest = counter;
    }
    if (count < (family->is_selective ? MAX_SELECTIVE_SERIES : MAX_SERIES))
        return true;
    bool gives_way = family->is_selective
                         ? weakest->seen_ns < metrics->start_ns || weakest->recent < amount / 2
                         : weakest->seen_ns < metrics->end_ns;
    return gives_way && g_ptr_array_remove(holder->counters, weakest);
}

static Counter *find_counter(const Holder *holder, const Family *family, const char *labels)
{
    for (unsigned i = 0; i < holder->counters->len; i++) {
        Counter *counter = holder->counters->pdata[i];
        if (counter->family == family && g_str_equal(counter->labels, labels))
            return counter;
    }
    return NULL;
}

static Counter *add_counter(Holder *holder, const Family *family, const char *labels)
{
    Counter *counter = g_malloc0(sizeof(Counter) + strlen(labels) + 1);
    counter->family = family;
    memcpy(counter->labels, labels, strlen(labels));
    g_ptr_array_add(holder->counters, counter);
    return counter;
}

// One figure of a view, with the values of its labels.
typedef struct {
    const Family *family;
    Holder *holder;
    const char *texts[MAX_FAMILY_LABELS];
    const char *column_label;
    Figure amount;
} Increase;

// The result lasts until the next call.
static const char *spell_labels(Metrics *metrics, const Increase *increase)
{
    const Family *family = increase->family;
    GString *labels = g_string_truncate(metrics->labels, 0);
    for (int i = 0; i < MAX_FAMILY_LABELS && increase->texts[i]; i++)
        append_label(labels, family->labels[i].label, increase->texts[i]);
    if (family->columns_label)
        append_label(labels, family->columns_label, increase->column_label);
    return labels->str;
}

static bool is_large(const Metrics *metrics, const Increase *increase)
{
    return !increase->family->is_selective ||
           increase->amount >= (metrics->end_ns - metrics->start_ns) / 100 * MIN_SELECTIVE_PERCENT;
}

static void apply(const Metrics *metrics, Counter *counter, const Increase *increase)
{
    counter->value += increase->amount;
    if (!is_large(metrics, increase))
        return;
    bool is_renewed = counter->seen_ns == metrics->end_ns;
    counter->recent = increase->amount + (is_renewed ? counter->recent : 0);
    counter->seen_ns = metrics->end_ns;
}

// What finds no room shares one series, so that the tenant's sum stays whole.
static Counter *need_overflow(Metrics *metrics, Increase increase)
{
    metrics->rows_dropped++;
    for (int i = increase.holder != metrics->own; i < MAX_FAMILY_LABELS && increase.texts[i]; i++)
        increase.texts[i] = OTHER;
    const char *labels = spell_labels(metrics, &increase);
    return find_counter(increase.holder, increase.family, labels)
               ?: add_counter(increase.holder, increase.family, labels);
}

static void admit(Metrics *metrics, const Increase *increase)
{
    const Family *family = increase->family;
    const char *labels = spell_labels(metrics, increase);
    Counter *counter = find_counter(increase->holder, family, labels);
    if (!counter && make_room(metrics, increase->holder, family, increase->amount))
        counter = add_counter(increase->holder, family, labels);
    if (!counter && !family->is_selective)
        counter = need_overflow(metrics, *increase);
    if (counter)
        apply(metrics, counter, increase);
}

// Gives false if the row lacks one.
static bool read_labels(const Family *family, const Table *table, size_t row, const char **texts)
{
    for (int i = 0; i < MAX_FAMILY_LABELS && family->labels[i].label; i++)
        if (!(texts[i] = table_text(table, row, family->labels[i].column)))
            return false;
    return true;
}

// What has no series yet is left in NEWCOMERS.
static void add_row(Metrics *metrics, const Family *family, const Table *table, size_t row,
                    GArray *newcomers)
{
    Increase increase = { family };
    bool is_own = g_str_equal(table_view(table), "quality");
    if (!read_labels(family, table, row, increase.texts) ||
        (family->where && table_figure(table, row, family->where) != 1))
        return;
    const char *tenant = is_own ? NULL : increase.texts[0];
    increase.holder = tenant ? find_holder(metrics, tenant) : metrics->own;
    if (!increase.holder) {
        metrics->rows_dropped++;
        return;
    }
    for (int i = 0; i < MAX_FAMILY_COLUMNS && family->columns[i].column; i++) {
        increase.column_label = family->columns[i].label;
        increase.amount = table_figure(table, row, family->columns[i].column);
        if (increase.amount < 0)
            continue;
        Counter *counter = find_counter(increase.holder, family, spell_labels(metrics, &increase));
        if (counter)
            apply(metrics, counter, &increase);
        else if (is_large(metrics, &increase))
            g_array_append_val(newcomers, increase);
    }
}

static gboolean expire(G_GNUC_UNUSED void *name, void *value, void *data)
{
    const Metrics *metrics = data;
    Holder *holder = value;
    for (unsigned i = holder->counters->len; i-- > 0;) {
        const Counter *counter = holder->counters->pdata[i];
        int64_t idle_ns = metrics->end_ns - counter->seen_ns;
        if (idle_ns > (counter->family->is_selective ? EXPIRY_NS : IDLE_EXPIRY_NS))
            g_ptr_array_remove_index(holder->counters, i);
    }
    // In a crowd, those who have left make room at once.
    bool is_crowded = g_hash_table_size(metrics->tenants) > MAX_TENANTS / 4 * 3;
    return metrics->end_ns - holder->seen_ns > (is_crowded ? 0 : EXPIRY_NS);
}

// Each column is named by its expression.
static void add_column(GString *list, const char *expression)
{
    g_autofree char *column = g_strdup_printf("%s AS \"%s\"", expression, expression);
    if (!strstr(list->str, column))
        g_string_append_printf(list, "%s%s", list->len ? ", " : "", column);
}

// Only the columns that the view's families need, which costs far less than the whole. The largest
// rows come first, so they are the ones that get series.
static Table *select_view(Analysis *analysis, const View *view, GError **error)
{
    g_autoptr(GString) list = g_string_new(NULL);
    for (const Family *family = view->metrics; family->name; family++) {
        for (size_t i = 0; i < MAX_FAMILY_LABELS && family->labels[i].column; i++)
            add_column(list, family->labels[i].column);
        for (size_t i = 0; i < MAX_FAMILY_COLUMNS && family->columns[i].column; i++)
            add_column(list, family->columns[i].column);
        if (family->where)
            add_column(list, family->where);
    }

    g_autoptr(GString) sql = g_string_new(NULL);
    g_string_printf(sql, "SELECT %s FROM (%s) ORDER BY ", list->str, view->sql);
    const FamilyLabel *sizes = view->metrics[0].columns;
    for (size_t i = 0; i < MAX_FAMILY_COLUMNS && sizes[i].column; i++)
        g_string_append_printf(sql, "%sifnull(%s, 0)", i ? " + " : "", sizes[i].column);
    g_string_append(sql, " DESC");
    sqlite3_stmt *query = recording_query(analysis_recording(analysis), sql->str, NULL, 0, error);
    return query ? analysis_rows(analysis, view->name, query, error) : NULL;
}

// Every view is computed before any is added, so a failure counts nothing twice.
static GPtrArray *compute_views(Recording *recording, GError **error)
{
    g_autoptr(GPtrArray) tables = g_ptr_array_new_with_free_func((GDestroyNotify)table_free);
    g_autoptr(Analysis) analysis = analysis_new(recording, NULL, error);
    for (const View *const *view = all_views; analysis && *view; view++) {
        if (!(*view)->metrics[0].name)
            continue;
        Table *table = select_view(analysis, *view, error);
        if (!table)
            return NULL;
        g_ptr_array_add(tables, table);
    }
    return analysis ? g_steal_pointer(&tables) : NULL;
}

// New series are made last, when it is known which of the old ones are still in use.
static void add_table(Metrics *metrics, const Table *table)
{
    g_autoptr(GArray) newcomers = g_array_new(false, false, sizeof(Increase));
    const View *view = view_find(table_view(table), NULL);
    for (const Family *family = view->metrics; family->name; family++)
        for (size_t row = 0; row < table_length(table); row++)
            add_row(metrics, family, table, row, newcomers);
    for (unsigned i = 0; i < newcomers->len; i++)
        admit(metrics, &g_array_index(newcomers, Increase, i));
}

bool metrics_update(Metrics *metrics, Recording *recording, GError **error)
{
    Span window = { metrics->end_ns, recording_extent(recording).end_ns };
    if (window.end_ns <= window.start_ns)
        return true;
    if (!recording_set_window(recording, window, error))
        return false;
    g_autoptr(GPtrArray) tables = compute_views(recording, error);
    if (!tables)
        return false;
    window = recording_window(recording);
    metrics->observed_ns += window.end_ns - window.start_ns;
    metrics->start_ns = window.start_ns;
    metrics->end_ns = window.end_ns;
    for (unsigned i = 0; i < tables->len; i++)
        add_table(metrics, tables->pdata[i]);
    g_hash_table_foreach_remove(metrics->tenants, expire, metrics);
    return true;
}

static void append_heading(GString *out, const char *name, const char *help)
{
    g_string_append_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name,
                           g_str_has_suffix(name, "_total") ? "counter" : "gauge");
}

typedef struct {
    GString *text;
    char line_end[32]; // with the time stamp, if there is one
} Page;

static void append_counter(Page *page, const char *name, const char *labels, int64_t value)
{
    char number[32];
    if (strstr(name, "_seconds"))
        g_snprintf(number, sizeof number, " %" PRId64 ".%09d", (int64_t)(value / NS_PER_S),
                   (int)(value % NS_PER_S));
    else
        g_snprintf(number, sizeof number, " %" PRId64, value);
    GString *out = g_string_append(page->text, name);
    if (*labels)
        g_string_append_c(g_string_append(g_string_append_c(out, '{'), labels), '}');
    g_string_append(g_string_append(out, number), page->line_end);
}

static void append_family(Page *page, const Family *family, const GList *holders)
{
    append_heading(page->text, family->name, family->help);
    for (; holders; holders = holders->next) {
        const GPtrArray *counters = ((const Holder *)holders->data)->counters;
        for (unsigned i = 0; i < counters->len; i++) {
            const Counter *counter = counters->pdata[i];
            if (counter->family == family)
                append_counter(page, family->name, counter->labels, counter->value);
        }
    }
}

static void append_families(Page *page, bool is_leading, const GList *holders)
{
    for (const View *const *view = all_views; *view; view++)
        for (const Family *family = (*view)->metrics; family->name; family++)
            if (family->is_leading == is_leading)
                append_family(page, family, holders);
}

static void append_single(Page *page, const char *name, const char *help, int64_t value)
{
    append_heading(page->text, name, help);
    append_counter(page, name, "", value);
}

GBytes *metrics_render(const Metrics *metrics, int64_t time_ms)
{
    Page *page = &(Page){ g_string_new(NULL), "\n" };
    if (time_ms != METRICS_NO_TIME)
        g_snprintf(page->line_end, sizeof page->line_end, " %" PRId64 "\n", time_ms);
    g_autoptr(GList) holders =
        g_list_prepend(g_hash_table_get_values(metrics->tenants), metrics->own);
    append_families(page, true, holders);
    append_families(page, false, holders);
    append_single(page, "virtprof_observed_seconds_total", "Time that the other counters cover.",
                  metrics->observed_ns);
    append_single(page, "virtprof_rows_dropped_total", "Rows that got no series of their own.",
                  (int64_t)metrics->rows_dropped);
    append_heading(page->text, "virtprof_build_info", "The version of virtprof.");
    append_counter(page, "virtprof_build_info", "version=\"" VIRTPROF_VERSION "\"", 1);
    return g_string_free_to_bytes(page->text);
}
