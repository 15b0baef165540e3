// Reads a recording, finished or still being written, through SQL. The file may be hostile.
//
// Beside the tables of schema.sql, each series of series_list.h is two tables that obey the window:
//
//     usage             one row for each key, summed; quick to look up by its first column
//     usage_over_time   the rows as they were stored, in order, with start_ns and end_ns
//
// `window` has one row: start_ns, end_ns, duration_ns. In a joined recording `block` says only
// where roll-ups of `usage` are, and `run` (id, start_ns, end_ns) and `run_meta` (run, key, value)
// describe the runs.
#pragma once

#include "host/recording/error.h"
#include "host/recording/field.h"
#include "host/recording/span.h"
#include "host/recording/tally.h"

#include <sqlite3.h>

typedef struct Recording Recording;

G_DEFINE_AUTOPTR_CLEANUP_FUNC(sqlite3_stmt, sqlite3_finalize)

// Reads see the recording as it was when it was opened. The window starts as all of it.
Recording *recording_open(const char *path, GError **error);

// Takes over FILES, of Recording, and makes one of them as join.h says. Messages call it PATH. Its
// warnings tell of FAULTS, the GErrors of any files that are left out, which may be NULL.
Recording *recording_join(const char *path, GPtrArray *files, const GPtrArray *faults,
                          GError **error);

// For `symbolize`: changes take effect together, in recording_save(), or not at all.
Recording *recording_open_to_change(const char *path, GError **error);
bool recording_save(Recording *recording, GError **error);

void recording_free(Recording *recording);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Recording, recording_free)

// Narrows the window to the intervals whose middle lies in SPAN. Detail periods that the window
// cuts are left out.
bool recording_set_window(Recording *recording, Span span, GError **error);
Span recording_window(const Recording *recording);
Span recording_extent(const Recording *recording);

// The same by whole detail periods.
bool recording_set_periods(Recording *recording, Span span, GError **error);

// Gives the span of the intervals that SPAN has half a second of, or the middle of, or else of
// those that it touches. It is empty if nothing was recorded then.
bool recording_widen(Recording *recording, Span span, Span *widened, GError **error);

// Totals are stored each interval, but blame, placement and exits only each detail period. This
// gives the shortest spans that cut no detail period and overlap SPAN, in order.
GArray *recording_list_periods(Recording *recording, Span span, GError **error);

// A joined recording has gaps. The window's duration leaves them out. A gap of no length is none.
int64_t recording_duration(const Recording *recording);
Span recording_first_gap(const Recording *recording);

bool recording_is_joined(const Recording *recording);
const char *recording_path(const Recording *recording);

// It is the same for all the files that come from one run of `serve`.
Figure recording_run_id(Recording *recording);

// Adds the window's rows of SERIES to TALLY.
bool recording_sum(Recording *recording, SeriesId series, Tally *tally, GError **error);

// NULL, or UNKNOWN, where the key is absent.
char *recording_meta_text(Recording *recording, const char *key);
Figure recording_meta_figure(Recording *recording, const char *key);

// The warnings that hold in the window, then ours about the file itself. They last until the next
// call, or the next window.
const GPtrArray *recording_warnings(Recording *recording);

// Whether some of the window's rows are too damaged to be read. The warnings say which. The
// first call in a window finds out, and should come before any query of the series.
bool recording_has_losses(Recording *recording);

// Prepares one statement. Fields are bound by name to :name, where the statement has one.
sqlite3_stmt *recording_query(Recording *recording, const char *sql, const Field *fields,
                              size_t count, GError **error);

// Steps to the next row. At the end it returns false; at a fault it sets ERROR too.
bool recording_next(Recording *recording, sqlite3_stmt *query, GError **error);

// Runs one statement that returns nothing, with fields bound as above.
bool recording_change(Recording *recording, const char *sql, const Field *fields, size_t count,
                      GError **error);

// Runs statements that return nothing, such as those that make temporary views.
bool recording_run(Recording *recording, const char *sql, GError **error);

// For registering functions and an authorizer. The recording owns it.
sqlite3 *recording_database(Recording *recording);
