// A recording seen through the filters. Beside the recording's own tables, its SQL has:
//
//     shown          the rows of `tenant` that the filters let through
//     present        the ids of the tenants that existed at some time in the window
//     unsampled      the ids of those that may have run mostly on CPUs that were not sampled
//     filter         one row: has_tenants (a flag); victim (an id), reason and process, or null
//     shown_sample   tenant, process, space, reason, stack, count: the samples that pass
//     shown_victim_sample   victim, and the same: those of every victim, whatever --victim is
//
// and the functions of percentile.h and findings/cpu_list.h.
#pragma once

#include "host/analysis/table.h"
#include "host/recording/recording.h"

typedef struct Analysis Analysis;

// NULL lets everything through.
typedef struct {
    const char *const *tenants; // each a name, a key, or a glob of names; ends with NULL
    const char *victim;         // a name or a key
    const char *reason;         // of an exit, in any case
    const char *from;           // seconds into the recording, or a time of day (see time_option.h)
    const char *to;
    const char *process;    // a name, or a glob of names
    const char *function;   // whose callers and callees the view `callers` shows
    gboolean includes_idle; // see stacks.h
    bool allows_absent;     // a name that matches nothing lets nothing through, and is no error
} Filter;

// FILTER may be NULL. Without `from` and `to` the window stays as it is. A name that matches
// nothing is an error that suggests the nearest. RECORDING must outlive the analysis, and has one
// at a time.
Analysis *analysis_new(Recording *recording, const Filter *filter, GError **error);
void analysis_free(Analysis *analysis);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Analysis, analysis_free)

// Replaces the filters, but keeps the window. FILTER's strings are borrowed.
bool analysis_refilter(Analysis *analysis, const Filter *filter, GError **error);

Recording *analysis_recording(const Analysis *analysis);
const Filter *analysis_filter(const Analysis *analysis);

// What a user types to report on this recording and window, with which findings begin their
// commands. It starts as "virtprof report".
void analysis_set_report_command(Analysis *analysis, const char *command);
const char *analysis_report_command(const Analysis *analysis);

// An empty table with the window's duration and the recording's warnings.
Table *analysis_table(Analysis *analysis, const char *view, const char *const *columns);

// The first page of the rows of QUERY, which the table takes over. The analysis must outlive it.
Table *analysis_pages(Analysis *analysis, const char *view, sqlite3_stmt *query, GError **error);

// The same with all the rows at once.
Table *analysis_rows(Analysis *analysis, const char *view, sqlite3_stmt *query, GError **error);

// All the rows of one SELECT. Fields are bound as in recording_query(); pass FIELDS(...) or NULL,
// 0.
Table *analysis_select(Analysis *analysis, const char *sql, const Field *fields, size_t count,
                       GError **error);

// Whether SQL selects anything. A fault counts as no.
bool analysis_has_row(Analysis *analysis, const char *sql);
