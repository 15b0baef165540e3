// Cuts a trace's events into intervals, and hands each to the roster, the timing and the profile.
#include "host/collect/import/import.h"

#include "host/collect/import/profile.h"
#include "host/collect/import/readers.h"
#include "host/collect/import/timing.h"

#include <inttypes.h>

// Over two years: only a damaged time gets there, and it must not overflow our sums.
#define MAX_LENGTH_NS (INT64_C(1) << 56)

typedef struct {
    TraceSink sink;
    Writer *writer;
    GuestNames *guests;
    Roster *roster;
    Timing *timing;
    Profile *profile;
    bool has_begun;
    bool has_measurements;
    int64_t origin_ns; // the time of the first event, on the trace's clock
    int64_t now_ns;
    int64_t interval_start_ns;
    uint64_t intervals;
    uint64_t switches, gaps, lost_events, late_events;
    char *first_warning;
    GError *error;
} Import;

// A file reads faster than the writer writes, so now and then we wait for it.
static bool end_interval(Import *import, int64_t end_ns, bool is_last)
{
    enum {
        INTERVALS_PER_SYNC = 32
    };
    timing_flush(import->timing, end_ns, is_last);
    import->interval_start_ns = end_ns;
    return writer_commit(import->writer, end_ns, true, &import->error) &&
           (++import->intervals % INTERVALS_PER_SYNC ||
            writer_sync(import->writer, &import->error));
}

// Seconds in which nothing happened share one interval.
static bool advance(Import *import, int64_t trace_time_ns)
{
    enum {
        SLACK_NS = 1000000
    }; // CPUs' clocks differ a little
    if (!import->has_begun)
        import->origin_ns = trace_time_ns;
    import->has_begun = true;
    int64_t time_ns = MIN(trace_time_ns - import->origin_ns, MAX_LENGTH_NS);
    import->late_events += time_ns < import->now_ns - SLACK_NS;
    import->now_ns = MAX(import->now_ns, time_ns);
    if (time_ns <= import->interval_start_ns + NS_PER_S)
        return true;
    if (!end_interval(import, import->interval_start_ns + NS_PER_S, false))
        return false;
    int64_t start_ns = (time_ns - 1) / NS_PER_S * NS_PER_S;
    return start_ns == import->interval_start_ns || end_interval(import, start_ns, false);
}

static void take_loss(Import *import, const TraceEvent *event)
{
    import->gaps++;
    import->lost_events += MIN(event->lost_count, UINT32_MAX);
    timing_lose(import->timing, event->cpu);
}

static bool take_event(TraceSink *sink, const TraceEvent *original)
{
    Import *import = (Import *)sink;
    if (original->kind == TRACE_LOST) {
        take_loss(import, original);
        return true;
    }
    if (original->kind > TRACE_SAMPLE) {
        profile_add(import->profile, original, roster_learn(import->roster, original));
        return true;
    }
    if (!advance(import, original->time_ns))
        return false;
    import->has_measurements |= original->kind == TRACE_SWITCH ||
                                original->kind == TRACE_KVM_EXIT || original->kind == TRACE_SAMPLE;
    import->switches += original->kind == TRACE_SWITCH;
    TraceEvent event = *original;
    event.time_ns = import->now_ns;
    RosterThread *current = roster_learn(import->roster, &event);
    profile_add(import->profile, &event, current);
    timing_add(import->timing, &event, current);
    return true;
}

static void take_expectation(TraceSink *sink, TraceKind kind)
{
    timing_expect(((Import *)sink)->timing, kind);
}

static void take_description(TraceSink *sink, const char *key, const char *text)
{
    writer_set_meta(((Import *)sink)->writer, field_text(key, *text ? text : NULL));
}

static void take_warning(TraceSink *sink, const char *text)
{
    Import *import = (Import *)sink;
    if (!import->first_warning)
        import->first_warning = g_strndup(text, strcspn(text, "\n"));
    writer_warn(import->writer, "%s", text);
}

static void count_losses(Import *import)
{
    writer_count(import->writer, "trace_switches", (Figure)import->switches);
    writer_count(import->writer, "events_lost", (Figure)import->lost_events);
    writer_count(import->writer, "trace_gaps", (Figure)import->gaps);
    writer_count(import->writer, "events_out_of_order", (Figure)import->late_events);
    if (import->gaps)
        writer_warn(import->writer,
                    "the tracer lost events (gaps: %" PRIu64 ", events counted: %" PRIu64
                    "), so counts and times may be low" HINT
                    "give it larger buffers: perf's -m, trace-cmd's -b, or buffer_size_kb",
                    import->gaps, import->lost_events);
    if (import->late_events)
        writer_warn(import->writer,
                    "%" PRIu64 " events go back in time, and count as taking none" HINT
                    "import one trace at a time, and trace with the clock `mono` or `global`",
                    import->late_events);
}

static bool finish(Import *import)
{
    if (!import->has_measurements) {
        g_set_error(&import->error, IMPORT_ERROR, 0,
                    "%s%sit holds no samples, no sched_switch and no kvm_exit" HINT
                    "record with: perf record -a --all-cgroups -e sched:sched_switch "
                    "-e sched:sched_wakeup -e kvm:kvm_entry -e kvm:kvm_exit",
                    import->first_warning ?: "", import->first_warning ? "; " : "");
        return false;
    }
    count_losses(import);
    profile_finish(import->profile);
    guest_names_finish(import->guests);
    if (!end_interval(import, MAX(import->now_ns, 1), true))
        return false;
    roster_finish(import->roster);
    return true;
}

bool import_trace(int fd, const char *name, const ImportSettings *settings, Writer *writer,
                  GError **error)
{
    g_autoptr(TraceInput) input = trace_input_new(fd, settings->show_progress);
    g_autoptr(GuestNames) guests =
        guest_names_new(writer, &(GuestNamesSettings){ .options = settings->guests,
                                                       .debug_dirs = settings->debug_dirs,
                                                       .show_progress = settings->show_progress });
    Import import = {
        .sink = { take_event, take_expectation, take_description, take_warning },
        .writer = writer,
        .guests = guests,
        .roster = roster_new(writer, guests),
    };
    import.timing = timing_new(writer, import.roster);
    import.profile = profile_new(writer, import.roster, guests, settings->debug_dirs);
    writer_set_meta(writer, field_text("source", "import"));

    GError *fault = NULL;
    bool is_imported = trace_read(input, &import.sink, &fault) && !import.error && finish(&import);
    if (!is_imported)
        g_propagate_prefixed_error(error, fault ?: g_steal_pointer(&import.error), "%s: ", name);
    g_clear_error(&import.error);
    g_free(import.first_warning);
    profile_free(import.profile);
    timing_free(import.timing);
    roster_free(import.roster);
    return is_imported;
}
