// What a view is. Each has a file view_NAME.c here, which says how every output shows it, and a
// line in views.c. Its rows come from view_NAME.sql: one SELECT, worst rows first, that joins
// `shown` (see analysis.h) for `name AS tenant, key AS tenant_key`.
#pragma once

#include "host/analysis/analysis.h"

enum {
    MAX_DIFF_NAMES = 5,
    MAX_DIFF_RATES = 8,
    MAX_FAMILY_LABELS = 3,
    MAX_FAMILY_COLUMNS = 6,
    MAX_FAMILY_BOUNDS = 8,
};

// A column of the view, as `diff` compares it under another name, which ends in its unit. Rows that
// match are summed, and a missing row counts as 0, unless the scale says otherwise.
typedef struct {
    const char *source; // or EACH_ROW, to count them
    const char *name;
    enum {
        TIME_IN_CPUS,
        SAMPLES_IN_CPUS, // so that different sampling rates compare
        PER_SECOND,
        AS_LEVEL,   // as it is, such as memory
        AS_PEAK,    // the largest
        AS_TYPICAL, // a percentile or a fraction: the largest, and unknown without a row
        AS_MEAN,    // divided by the column `of`, and unknown without a row
    } scale;
    const char *of;
} Rate;

#define EACH_ROW "*"

typedef struct {
    // SQL that gives a row if this was measured, even if the view is empty. Where it has a column
    // for a rate's source, that must not be null either.
    const char *proof;
    const char *names[MAX_DIFF_NAMES + 1]; // the columns by which rows are matched
    Rate rates[MAX_DIFF_RATES + 1];
    const Display *layout;
    // If `lacks_detail` gives a row in either recording, both are compared by these coarser
    // columns.
    const char *lacks_detail;
    const char *coarse_columns;
} Comparison;

// A part of the page that `top` shows for one tenant.
typedef struct {
    const char *title;
    size_t most_rows;
} TopSection;

typedef struct {
    const char *label;
    const char *column; // or an expression over the columns, in SQL
    const char *if_null;
} FamilyLabel;

typedef enum {
    FAMILY_SUM,       // the running sum: a counter if its name ends in _total, and else a gauge
    FAMILY_LEVEL,     // the latest value, which holds on without a row
    FAMILY_STATE,     // the same, but a series goes when its row does
    FAMILY_PEAK,      // the largest value of the last five minutes
    FAMILY_HISTOGRAM, // see HISTOGRAM()
} FamilyKind;

// A metric for Prometheus, from one column of the view or from several. A null figure is left out,
// and so is a row with a null label, unless that has an `if_null`.
typedef struct {
    const char *name; // with _seconds, the column is in ns; with _ratio, it is a fraction
    const char *help;
    // The first label names the tenant, unless the family is about virtprof itself.
    FamilyLabel labels[MAX_FAMILY_LABELS];
    // Several columns are told apart by one more label, whose value each gives.
    const char *columns_label;
    FamilyLabel columns[MAX_FAMILY_COLUMNS];
    const char *where; // in SQL, if it takes only some of the rows
    bool is_selective; // a tenant gets series only for its few largest rows
    bool is_leading;   // it is printed ahead of the others
    FamilyKind kind;
    const char *sql; // in place of the view's, where that is costly or lacks the rows
    int64_t bounds_ns[MAX_FAMILY_BOUNDS]; // of a histogram's buckets, rising
} Family;

// The columns of a histogram.
enum {
    HISTOGRAM_SUM,
    HISTOGRAM_COUNT,
    HISTOGRAM_HIGH,
};

static inline unsigned family_count_bounds(const Family *family)
{
    unsigned count = 0;
    while (count < MAX_FAMILY_BOUNDS && family->bounds_ns[count])
        count++;
    return count;
}

typedef struct {
    const char *name;
    const char *summary;
    const char *sql;
    Table *(*compute)(Analysis *analysis, GError **error); // in place of SQL
    // With no rows, `blind` may select why nothing could be seen. If it does not, `when_empty` says
    // what did not happen.
    const char *blind;
    const char *when_empty;
    bool obeys_exit;    // --exit narrows it
    bool obeys_process; // and --process
    bool has_long_tail; // a terminal gets only its first screenful
    const Display *layout;
    const Comparison *diff;
    const TopSection *top;
    // The HTML page lists its rows under "More", unless page.js charts them.
    bool is_on_page;
    const Family *metrics; // ends with an empty entry
} View;

// Defines NAME_view, and declares view_NAME_sql. No argument can be left out: ROWS(...), which sets
// `sql` to `has_long_tail`, and then one of each pair below.
// clang-format off
#define DEFINE_VIEW(name, summary, rows, in_text, in_diff, in_top, on_page, in_metrics)            \
    extern const char view_##name##_sql[];                                                         \
    const View name##_view = { #name, summary, rows, .layout = in_text, .diff = in_diff,           \
                               .top = in_top, .is_on_page = on_page, .metrics = in_metrics }
#define ROWS(...) __VA_ARGS__

#define NO_LAYOUT ((const Display *)NULL) // or LAYOUT(...), of table.h

#define DIFF(...) (&(const Comparison){ __VA_ARGS__ })
#define NO_DIFF ((const Comparison *)NULL)

#define IN_TOP(title, most_rows) (&(const TopSection){ title, most_rows })
#define NOT_IN_TOP ((const TopSection *)NULL)

#define ON_PAGE true
#define NOT_ON_PAGE false

#define METRICS(...) ((const Family[]){ __VA_ARGS__, { NULL } })
#define NO_METRICS ((const Family[]){ { NULL } })

// In the layout of a diff: a rate in each recording, and its change.
#define A_B_CHANGE(rate, heading)                                                                  \
    { "a_" rate, heading " A" }, { "b_" rate, heading " B" },                                      \
    { "change_" rate, "CHANGE", SHOW_CHANGE }

// In a family: a label that is named after its column, and the only column that is summed.
#define BY(column) { column, column }
#define BY_ANY(column) { column, column, "" } // which Prometheus reads as no label
#define SUMS(column) .columns = { { NULL, column } }

// In place of SUMS(): each row has COUNT durations of at most HIGH_NS, and adds SUM_NS to their sum.
// The bounds follow.
#define HISTOGRAM(high_ns, count, sum_ns, ...)                                                     \
    .kind = FAMILY_HISTOGRAM, .bounds_ns = { __VA_ARGS__ },                                        \
    .columns = { { NULL, sum_ns }, { NULL, count }, { NULL, high_ns } }
// clang-format on

// For `blind`: WHY, unless PROOF selects a row.
#define UNLESS(proof, why) "SELECT '" why "' WHERE NOT EXISTS (" proof ")"
#define META_HAS(key) "SELECT 1 FROM meta WHERE key = '" key "' AND value"

// In the ROWS() of a view of samples.
extern const char samples_blind_sql[];
#define OF_SAMPLES .blind = samples_blind_sql, .obeys_exit = true, .obeys_process = true
#define ONLY_IDLE "there are no samples, unless of idle CPUs, which take --idle"
