// Makes a recording. Rows gather in memory and go to the file in one transaction an interval, on a
// thread of the writer's own, so a slow disk never stalls the caller. Any thread may add rows.
#pragma once

#include "host/recording/error.h"
#include "host/recording/field.h"
#include "host/recording/series.h"

typedef struct Writer Writer;
struct Tally;

// Creates PATH, mode 0600 and owned by the user behind sudo. A file that is there moves to an
// unused name, which is left in MOVED_TO. With no PATH the recording is kept in memory.
Writer *writer_new(const char *path, char **moved_to, GError **error);
void writer_free(Writer *writer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Writer, writer_free)

// For a recording that never began: removes the file, and puts back the one that was moved.
void writer_discard(Writer *writer);

// What recording_open() takes, to read this recording while it is written.
const char *writer_location(const Writer *writer);

// writer_add(writer, &(UsageRow){ ... }) adds a row of rows.h to the open interval.
#define writer_add(writer, ...) writer_add_row(writer, SERIES_OF(__VA_ARGS__), __VA_ARGS__)
void writer_add_row(Writer *writer, SeriesId series, const void *row);

// How many rows with different keys the series has gathered since it was last committed.
size_t writer_open_rows(Writer *writer, SeriesId series);

// Adds those rows to a tally of the same series.
void writer_copy_open_rows(Writer *writer, SeriesId series, struct Tally *copy);

// For a small vocabulary (roles, exit reasons): names are kept for ever. NULL gives none.
NameId writer_name(Writer *writer, const char *text);

// For names that come and go, such as interfaces'. They are dropped with their epoch, so ask again
// for each row.
NameId writer_epoch_name(Writer *writer, const char *text);

// Adds a row to a table of schema.sql, or sets the given columns of the row with that key:
//
//     writer_put(writer, "frame", field_id("id", frame), field_text("function", name));
#define writer_put(writer, table, ...) writer_put_fields(writer, table, FIELDS(__VA_ARGS__))
void writer_put_fields(Writer *writer, const char *table, const Field *fields, size_t count);

// Adds a row to `stack`, and gives its id. Most of a profile's rows are these, so this is cheaper.
RowId writer_put_stack(Writer *writer, RowId caller, RowId frame);

// An unused id, for a row of any table. Ids only grow.
RowId writer_new_id(Writer *writer);

// Stores the field under its name in `meta`.
void writer_set_meta(Writer *writer, Field field);

// Adds to a counter of the `quality` view.
void writer_count(Writer *writer, const char *what, Figure count);

// Stores a warning. One that is given while the clock runs is about the open interval, and reports
// show it only in windows that include that. Any other is about the whole recording.
void writer_warn(Writer *writer, const char *format, ...) G_GNUC_PRINTF(2, 3);

// For a lack that does not mend: it holds from now until TENANT is gone, or with 0 to the end.
void writer_warn_onward(Writer *writer, RowId tenant, const char *format, ...) G_GNUC_PRINTF(3, 4);

// The collector runs the clock, from its first interval's start to its last one's end.
void writer_run_clock(Writer *writer, bool runs);

// The handler is told of each warning once, and again if it returns after ten minutes.
void writer_on_warning(Writer *writer, void (*handler)(const char *text));

// Ends the interval at END_NS, and with ENDS_DETAIL the detail period too. It fails if an earlier
// interval could not be written.
bool writer_commit(Writer *writer, int64_t end_ns, bool ends_detail, GError **error);

// Waits until readers can see all that was committed, and all that was put since.
bool writer_sync(Writer *writer, GError **error);

// Syncs, and leaves one file that anyone who may read it can open.
bool writer_close(Writer *writer, GError **error);

// An instant at which the past can be dropped, since no block spans it.
typedef struct {
    int64_t time_ns;
    RowId first_id; // that later rows may refer to
    int64_t bytes;  // roughly, of all that was ever written and that later rows do not need
} Cut;

// Call it right after a commit of detail. The recording's start is a cut too, of zeroes.
Cut writer_cut(Writer *writer, bool begins_epoch);

// Drops what lies between the oldest cut and the next, and the tenants that were gone before both.
void writer_forget(Writer *writer, Cut oldest, Cut next);

// Processes, modules, frames and stacks serve only the epoch in which their id was made, and are
// dropped with its last interval. So whoever caches their ids starts afresh when this changes.
int64_t writer_epoch(const Writer *writer);

// Roughly what the epoch's rows take up, blocks aside.
int64_t writer_epoch_bytes(Writer *writer);

// Roughly what samples have ever taken up: their blocks, processes, modules, frames and stacks.
int64_t writer_sample_bytes(const Writer *writer);

// From now on, rows reach the file a detail period at a time, and only a reader can make the
// journal grow past one period's.
void writer_keep_journal_short(Writer *writer);

// A reader that never lets go makes the journal grow without end. This goes on in a copy of the
// file, and leaves the readers with the old one. It takes as long as the copy does.
bool writer_shed_readers(Writer *writer, GError **error);

// The bytes in use, as of the last interval written.
int64_t writer_size(Writer *writer);
