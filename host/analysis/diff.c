#include "host/analysis/diff.h"

#include "host/analysis/views.h"

#include <math.h>

enum {
    SIDES = 2
};

// One rate of the rows that match in one recording.
typedef struct {
    double value;
    double count; // by which a mean is divided; else of the rows
} Term;

typedef struct {
    const char *names[MAX_DIFF_NAMES];
    Term terms[SIDES][MAX_DIFF_RATES];
    double weight;
} Match;

typedef struct {
    const Comparison *comparison;
    GPtrArray *matches;
    GHashTable *by_names;
    bool is_measured[SIDES][MAX_DIFF_RATES]; // if so, a sum that has no row is 0
} Matcher;

static guint hash_match(const void *key)
{
    const Match *match = key;
    guint hash = 0;
    for (int i = 0; i < MAX_DIFF_NAMES; i++)
        hash = hash * 31 + g_str_hash(match->names[i] ?: "");
    return hash;
}

static gboolean matches_equal(const void *first, const void *second)
{
    const Match *a = first, *b = second;
    for (int i = 0; i < MAX_DIFF_NAMES; i++)
        if (g_strcmp0(a->names[i], b->names[i]) != 0)
            return false;
    return true;
}

static Match *find_match(Matcher *matcher, const Table *table, size_t row)
{
    Match wanted = { 0 };
    for (int i = 0; matcher->comparison->names[i]; i++)
        wanted.names[i] = table_text(table, row, matcher->comparison->names[i]);
    Match *match = g_hash_table_lookup(matcher->by_names, &wanted);
    if (!match) {
        match = g_memdup2(&wanted, sizeof wanted);
        g_ptr_array_add(matcher->matches, match);
        g_hash_table_add(matcher->by_names, match);
    }
    return match;
}

static bool proves(const Table *proof, const char *source)
{
    int column = table_column(proof, source);
    return table_length(proof) > 0 &&
           (column < 0 || table_cell(proof, 0, column).kind != CELL_NULL);
}

static double find_divisor(Analysis *analysis, const Table *table, const Rate *rate)
{
    double seconds = (double)table_duration(table) / NS_PER_S;
    if (rate->scale == SAMPLES_IN_CPUS) {
        Figure sample_hz = recording_meta_figure(analysis_recording(analysis), "sample_hz");
        return sample_hz > 0 ? sample_hz * seconds : NAN;
    }
    if (rate->scale == TIME_IN_CPUS)
        return table_duration(table);
    return rate->scale == PER_SECOND ? seconds : 1;
}

// Gives whether the row has the figure.
static bool add_term(Term *term, const Rate *rate, const Table *table, size_t row, double divisor)
{
    bool counts_rows = g_str_equal(rate->source, EACH_ROW);
    double value = (counts_rows ? 1 : table_real(table, row, rate->source)) / divisor;
    bool takes_largest = rate->scale == AS_PEAK || rate->scale == AS_TYPICAL;
    if (takes_largest)
        term->value = term->count ? fmax(term->value, value) : value;
    else
        term->value += value;
    term->count += rate->scale == AS_MEAN ? table_real(table, row, rate->of) : 1;
    return isfinite(value);
}

static void add_side(Matcher *matcher, int side, Analysis *analysis, const Table *table)
{
    const Rate *rates = matcher->comparison->rates;
    g_autoptr(Table) proof =
        table_length(table) == 0
            ? analysis_select(analysis, matcher->comparison->proof, NULL, 0, NULL)
            : NULL;
    double divisors[MAX_DIFF_RATES] = { 0 };
    for (int i = 0; rates[i].source; i++) {
        divisors[i] = find_divisor(analysis, table, &rates[i]);
        matcher->is_measured[side][i] = proof && proves(proof, rates[i].source) && divisors[i] > 0;
    }
    for (size_t row = 0; row < table_length(table); row++) {
        Term *terms = find_match(matcher, table, row)->terms[side];
        for (int i = 0; rates[i].source; i++)
            matcher->is_measured[side][i] |=
                add_term(&terms[i], &rates[i], table, row, divisors[i]);
    }
}

// NAN if it is unknown.
static double read_rate(const Matcher *matcher, const Match *match, int side, int index)
{
    const Rate *rate = &matcher->comparison->rates[index];
    Term term = match->terms[side][index];
    bool needs_row = rate->scale == AS_TYPICAL || rate->scale == AS_MEAN;
    if (!matcher->is_measured[side][index] || (needs_row && !(term.count > 0)))
        return NAN;
    return rate->scale == AS_MEAN ? term.value / term.count : term.value;
}

// Brings the units to where a CPU, a second and a GB weigh alike. Counts only break ties.
static double unit_weight(const Rate *rate)
{
    if (rate->scale == PER_SECOND)
        return 1e-12;
    return g_str_has_suffix(rate->name, "_fraction") ? 1 : 1e-9;
}

// A figure that only one recording has weighs as much as if the other had 0.
static double weigh(const Matcher *matcher, const Match *match)
{
    double weight = 0;
    for (int i = 0; matcher->comparison->rates[i].source; i++) {
        double a = fmax(read_rate(matcher, match, 0, i), 0);
        double b = fmax(read_rate(matcher, match, 1, i), 0);
        weight += fabs(b - a) * unit_weight(&matcher->comparison->rates[i]);
    }
    return weight;
}

static int compare_matches(const void *first, const void *second)
{
    double a = (*(Match *const *)first)->weight, b = (*(Match *const *)second)->weight;
    return (a < b) - (a > b);
}

static void sort_matches(Matcher *matcher)
{
    for (unsigned i = 0; i < matcher->matches->len; i++) {
        Match *match = matcher->matches->pdata[i];
        match->weight = weigh(matcher, match);
    }
    g_ptr_array_sort(matcher->matches, compare_matches);
}

static Table *new_result(const char *view, const Comparison *comparison)
{
    g_autoptr(GPtrArray) columns = g_ptr_array_new_with_free_func(g_free);
    for (const char *const *name = comparison->names; *name; name++)
        g_ptr_array_add(columns, g_strdup(*name));
    for (const Rate *rate = comparison->rates; rate->source; rate++)
        for (const char *const *prefix = COLUMNS("a_", "b_", "change_"); *prefix; prefix++)
            g_ptr_array_add(columns, g_strconcat(*prefix, rate->name, NULL));
    g_ptr_array_add(columns, NULL);
    Table *table = table_new(view, (const char *const *)columns->pdata);
    table_set_layout(table, comparison->layout);
    return table;
}

static void add_match(Table *result, const Matcher *matcher, const Match *match)
{
    for (int i = 0; matcher->comparison->names[i]; i++)
        table_add_text(result, match->names[i]);
    for (int i = 0; matcher->comparison->rates[i].source; i++) {
        double a = read_rate(matcher, match, 0, i), b = read_rate(matcher, match, 1, i);
        table_add_real(result, a);
        table_add_real(result, b);
        table_add_real(result, b - a);
    }
}

static void copy_warnings(Table *result, const char *side, const Table *table)
{
    const GPtrArray *warnings = table_warnings(table);
    for (unsigned i = 0; i < warnings->len; i++)
        table_warn(result, "%s: %s", side, (const char *)warnings->pdata[i]);
}

static bool either_knows(Analysis *a, Analysis *b, const Filter *name, GError **error)
{
    return analysis_refilter(b, name, NULL) || analysis_refilter(a, name, error);
}

bool diff_check_filter(Analysis *a, Analysis *b, GError **error)
{
    Filter filter = *analysis_filter(a);
    for (const char *const *tenant = filter.tenants; tenant && *tenant; tenant++)
        if (!either_knows(a, b, &(Filter){ .tenants = COLUMNS(*tenant) }, error))
            return false;
    return either_knows(a, b, &(Filter){ .victim = filter.victim }, error) &&
           either_knows(a, b, &(Filter){ .reason = filter.reason }, error) &&
           either_knows(a, b, &(Filter){ .process = filter.process }, error) &&
           analysis_refilter(a, &filter, error) && analysis_refilter(b, &filter, error);
}

Table *diff_compute(Analysis *a, Analysis *b, const char *view, GError **error)
{
    View compared = *view_find(view, NULL);
    const Comparison *comparison = compared.diff;
    const char *lacks = comparison->lacks_detail;
    g_autofree char *coarse = NULL;
    if (lacks && (analysis_has_row(a, lacks) || analysis_has_row(b, lacks)))
        coarse = g_strdup_printf("SELECT %s FROM (%s)", comparison->coarse_columns, compared.sql);
    compared.sql = coarse ?: compared.sql;
    g_autoptr(Table) before = view_rows(a, &compared, error);
    g_autoptr(Table) after = before ? view_rows(b, &compared, error) : NULL;
    if (!after)
        return NULL;
    g_autoptr(GPtrArray) matches = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) by_names = g_hash_table_new(hash_match, matches_equal);
    Matcher matcher = { comparison, matches, by_names };
    add_side(&matcher, 0, a, before);
    add_side(&matcher, 1, b, after);
    sort_matches(&matcher);

    Table *result = new_result(view, comparison);
    copy_warnings(result, "A", before);
    copy_warnings(result, "B", after);
    for (unsigned i = 0; i < matches->len; i++)
        add_match(result, &matcher, matches->pdata[i]);
    return result;
}
