#include "host/analysis/window.h"

#include "host/analysis/time_option.h"
#include "host/recording/coarse_copy.h"
#include "host/recording/damage.h"

// A window that grows by less than this at each end is the one that was asked for.
#define LEAST_WIDENING_NS (NS_PER_S * 6 / 10)

#define COPY_AGAIN HINT "copy it again from where it was recorded"

static bool refuse(Recording *recording, const Filter *filter, Span asked, GError **error)
{
    WallClock clock = wall_clock_of(recording);
    Span extent = recording_extent(recording);
    bool is_in_gap = span_length_ns(asked) >= 0 && span_overlaps(asked, extent);
    clock.needs_date |= !is_in_gap && !clock.has_seconds;
    g_autofree char *lacking =
        filter->from && filter->to
            ? wall_clock_tell_span(clock, asked)
            : wall_clock_tell(clock, filter->from ? asked.start_ns : asked.end_ns, 0);
    g_autofree char *covered = wall_clock_tell_span(clock, extent);
    g_set_error(error, ANALYSIS_ERROR, 0, "the recording has nothing %s %s" HINT "%sit covers %s",
                !filter->from ? "before"
                : !filter->to ? "after"
                              : "from",
                lacking,
                is_in_gap ? "serve was not running then, or has dropped that time to make room; "
                            "with such gaps, "
                          : "",
                covered);
    return false;
}

static bool warn_of_cut(Recording *recording, GPtrArray *warnings, GError **error)
{
    Span window = recording_window(recording);
    g_autoptr(GArray) periods = recording_list_periods(recording, window, error);
    int64_t cut_ns = 0;
    for (unsigned i = 0; periods && i < periods->len; i++) {
        Span period = g_array_index(periods, Span, i);
        if (!span_contains(window, period))
            cut_ns += span_length_ns(span_intersect(window, period));
    }
    if (cut_ns <= 0)
        return periods;
    Span whole = { g_array_index(periods, Span, 0).start_ns,
                   g_array_index(periods, Span, periods->len - 1).end_ns };
    g_autofree char *options = wall_clock_options(wall_clock_of(recording), whole);
    g_ptr_array_add(warnings,
                    g_strdup_printf("--from or --to cuts a detail period, so %s of these %s have "
                                    "totals, but no blame or exits" HINT "for those, pass %s",
                                    units_duration(cut_ns).text,
                                    units_period(recording_duration(recording)).text, options));
    return periods;
}

bool window_choose(Recording *recording, const Filter *filter, GPtrArray *warnings, GError **error)
{
    WallClock clock = wall_clock_of(recording);
    Span asked, window = { 0 };
    if (!time_option_parse_span(filter->from, filter->to, recording_extent(recording),
                                clock.started_ns, &asked, error) ||
        (span_length_ns(asked) >= 0 && !recording_widen(recording, asked, &window, error)))
        return false;
    if (span_length_ns(window) <= 0)
        return refuse(recording, filter, asked, error);

    if (asked.start_ns - window.start_ns >= LEAST_WIDENING_NS ||
        window.end_ns - asked.end_ns >= LEAST_WIDENING_NS ||
        span_length_ns(asked) < span_length_ns(window) / 2) {
        g_autofree char *times = wall_clock_tell_span(clock, window);
        g_ptr_array_add(warnings, g_strdup_printf("the window was widened to run from %s, since "
                                                  "the recording has no finer steps there",
                                                  times));
    }
    return recording_set_window(recording, window, error) &&
           warn_of_cut(recording, warnings, error);
}

static void warn_of_thinning(Recording *recording, GPtrArray *warnings)
{
    g_autoptr(sqlite3_stmt) query = recording_query(
        recording,
        "SELECT count, (SELECT max(i.end_ns - i.start_ns) FROM window AS w CROSS JOIN interval AS i"
        " WHERE i.start_ns >= w.start_ns AND i.start_ns < w.end_ns)"
        " FROM quality_count WHERE what = '" THINNED_COUNT "'",
        NULL, 0, NULL);
    if (query && recording_next(recording, query, NULL))
        g_ptr_array_add(warnings,
                        g_strdup_printf("%s of these %s are kept in steps of up to %s, with exact "
                                        "totals but only some stacks, culprits and stalls",
                                        units_period(sqlite3_column_double(query, 0)).text,
                                        units_period(recording_duration(recording)).text,
                                        units_period(sqlite3_column_double(query, 1)).text));
}

static void warn_of_gaps(Recording *recording, GPtrArray *warnings)
{
    Span first = recording_first_gap(recording);
    if (span_length_ns(first) <= 0)
        return;
    int64_t all_ns = span_length_ns(recording_window(recording)) - recording_duration(recording);
    g_autofree char *times = wall_clock_tell_span(wall_clock_of(recording), first);
    g_ptr_array_add(warnings,
                    g_strdup_printf("nothing is known of %s of this time, %sfrom %s; rates are "
                                    "over the rest",
                                    units_period(all_ns).text,
                                    all_ns > span_length_ns(first) ? "first " : "", times));
}

static void warn_of_overlap(Recording *recording, GPtrArray *warnings)
{
    g_autoptr(sqlite3_stmt) query =
        recording_query(recording,
                        "SELECT o.start_ns, o.end_ns FROM window AS w, overlap AS o"
                        " WHERE o.start_ns < w.end_ns AND o.end_ns > w.start_ns ORDER BY 1",
                        NULL, 0, NULL);
    if (!query || !recording_next(recording, query, NULL))
        return;
    Span span = { sqlite3_column_int64(query, 0), sqlite3_column_int64(query, 1) };
    g_autofree char *times = wall_clock_tell_span(wall_clock_of(recording), span);
    g_ptr_array_add(warnings,
                    g_strdup_printf("the wall clock was set back, so two runs of serve each have "
                                    "the time from %s, and only one is shown" HINT
                                    "for the other, name its file in the folder",
                                    times));
}

void window_warn(Recording *recording, GPtrArray *warnings)
{
    if (recording_is_joined(recording) || recording_meta_figure(recording, "step_ns") > 0)
        warn_of_thinning(recording, warnings);
    warn_of_gaps(recording, warnings);
    if (recording_is_joined(recording))
        warn_of_overlap(recording, warnings);
}

void window_warn_of_damage(Recording *recording, Table *table)
{
    g_autoptr(GArray) all = recording_list_damage(recording);
    for (unsigned i = 0; i < all->len; i++) {
        const Damage *damage = &g_array_index(all, Damage, i);
        const char *name = damage->path ?: "the recording";
        if (!damage->series) {
            table_warn(table,
                       "%s is damaged, but what is missing here could be worked out from the "
                       "rest" COPY_AGAIN,
                       name);
            continue;
        }
        g_autofree char *first = wall_clock_tell(table_clock(table), damage->first_ns, 0);
        table_warn(table,
                   "%s is damaged: its `%s` rows are missing for %.1f s of these %.1f s, first at "
                   "%s, so their totals and rates are low" COPY_AGAIN,
                   name, damage->series->name, (double)damage->length_ns / NS_PER_S,
                   (double)recording_duration(recording) / NS_PER_S, first);
    }
}
