// Cuts a trace's events into intervals, and hands each to the table of threads, the timing and the
// profile. The first are held back for a while, since they tell how all of them are to be read.
#include "host/import/import.h"

#include "host/import/coverage.h"
#include "host/import/profile.h"
#include "host/import/readers.h"
#include "host/import/timing.h"

#include <inttypes.h>

// Over two years: only a damaged time gets there, and it must not overflow our sums.
#define MAX_LENGTH_NS (INT64_C(1) << 56)

enum {
    NAME_BLOCK_BYTES = 4096,
    PREVIEW_EVENTS = 32768,
    MAX_HELD_EVENTS = 1 << 20,       // with those that only describe threads and their code
    MAX_KEPT_STACK_BYTES = 32 << 20, // of those that are held, and of those that are delayed
};

typedef struct {
    TraceEvent event;
    bool begins_cpu;
} Delayed;

typedef struct {
    TraceSink sink;
    Writer *writer;
    GuestNames *guests;
    TraceThreads *threads;
    Timing *timing;
    Profile *profile;
    SampledEvents *events;
    Coverage *coverage;
    Provenance provenance;
    GQueue delayed; // all from a late CPU's first event on, since the end tells why it was late
    GArray *held;   // of TraceEvent
    size_t held_timed;
    size_t held_stack_bytes, delayed_stack_bytes;
    bool is_holding;
    bool has_begun;
    bool has_measurements;
    int64_t start_ns; // of what is kept
    int64_t now_ns;
    int64_t interval_start_ns;
    uint64_t intervals;
    uint64_t switches, gaps, lost_events, late_events;
    GPtrArray *warnings; // the reader's
    GError *error;
} Import;

// A file reads faster than the writer writes, so now and then we wait for it.
static bool end_interval(Import *import, int64_t end_ns)
{
    enum {
        INTERVALS_PER_SYNC = 32
    };
    timing_flush(import->timing, end_ns);
    trace_threads_end_tenants(import->threads, end_ns);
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
    int64_t time_ns = MIN(trace_time_ns - import->provenance.origin_ns, MAX_LENGTH_NS);
    import->late_events += time_ns < import->now_ns - SLACK_NS;
    import->now_ns = MAX(import->now_ns, time_ns);
    if (time_ns <= import->interval_start_ns + NS_PER_S)
        return true;
    if (!end_interval(import, import->interval_start_ns + NS_PER_S))
        return false;
    int64_t quiet_ns = (time_ns - 1 - import->interval_start_ns) / NS_PER_S * NS_PER_S;
    return !quiet_ns || end_interval(import, import->interval_start_ns + quiet_ns);
}

static void take_loss(Import *import, const TraceEvent *event)
{
    import->gaps++;
    import->lost_events += MIN(event->lost.count, UINT32_MAX);
    timing_lose(import->timing, event->cpu);
}

static bool play_event(Import *import, const TraceEvent *original)
{
    if (original->kind == TRACE_LOST) {
        take_loss(import, original);
        return true;
    }
    if (original->kind > TRACE_SAMPLE) {
        profile_add(import->profile, original, trace_threads_learn(import->threads, original));
        return true;
    }
    if (!advance(import, original->time_ns))
        return false;
    import->has_measurements |= original->kind == TRACE_SWITCH ||
                                original->kind == TRACE_KVM_EXIT || original->kind == TRACE_SAMPLE;
    import->switches += original->kind == TRACE_SWITCH;
    TraceEvent event = *original;
    event.time_ns = import->now_ns;
    KnownThread *current = trace_threads_learn(import->threads, &event);
    SampleRow sample = profile_add(import->profile, &event, current);
    if (sample.count)
        timing_add_sample(import->timing, &event, &sample);
    timing_add(import->timing, &event, current);
    return true;
}

static bool is_timed(const TraceEvent *event)
{
    return event->kind <= TRACE_SAMPLE && event->kind != TRACE_LOST;
}

// The thread that makes a CPU's first event has been on it from the start, unless it has been seen
// elsewhere, or events have been lost.
static void seat_first_threads(Import *import, const TraceEvent *events, size_t count)
{
    g_autoptr(GHashTable) seen_tids = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) seen_cpus = g_hash_table_new(NULL, NULL);
    for (const TraceEvent *event = events; event < events + count; event++) {
        if (event->kind > TRACE_LOST || !trace_is_cpu(event->cpu))
            continue;
        bool is_first = g_hash_table_add(seen_cpus, GINT_TO_POINTER(event->cpu));
        if (event->kind == TRACE_LOST)
            continue;
        bool is_new = g_hash_table_add(seen_tids, GINT_TO_POINTER(event->current.tid));
        if (is_first && (is_new || !event->current.tid)) {
            trace_threads_see(import->threads, &event->current);
            timing_seat(import->timing, event->cpu, event->current.tid);
        }
        if (event->kind >= TRACE_SWITCH && event->kind <= TRACE_MIGRATE)
            g_hash_table_add(seen_tids, GINT_TO_POINTER(event->sched.thread.tid));
    }
}

static bool release_held(Import *import)
{
    const TraceEvent *events = (const TraceEvent *)import->held->data;
    size_t count = import->held->len;
    for (size_t i = 0; i < count && !import->has_begun; i++) {
        import->has_begun = is_timed(&events[i]);
        import->provenance.origin_ns = import->has_begun ? events[i].time_ns : 0;
    }
    timing_begin(import->timing, coverage_judge(import->coverage, events, count));
    timing_preview(import->timing, events, count);
    sampled_events_choose(import->events, events, count);
    seat_first_threads(import, events, count);
    bool is_played = true;
    for (size_t i = 0; i < count && is_played; i++)
        is_played = play_event(import, &events[i]);
    g_array_set_size(import->held, 0);
    import->held_timed = import->held_stack_bytes = 0;
    import->is_holding = !import->has_begun;
    return is_played;
}

// Drops all that came before the event, which is the first of one more CPU.
static bool start_over(Import *import, const TraceEvent *event)
{
    if (!import->has_begun && !import->held_timed)
        return true;
    if ((import->is_holding && !release_held(import)) || !advance(import, event->time_ns))
        return false;
    import->is_holding = true;
    import->now_ns = MAX(import->now_ns, import->interval_start_ns + 1);
    if (!end_interval(import, import->now_ns))
        return false;
    // Tenants that are gone stay in the table of threads, so none may be dropped.
    writer_forget(import->writer, (Cut){ 0 }, writer_cut(import->writer, false));
    import->start_ns = import->now_ns;
    import->switches = import->gaps = import->lost_events = import->late_events = 0;
    return true;
}

static size_t stack_bytes(const TraceEvent *event)
{
    return event->kind == TRACE_SAMPLE ? event->sample.user_stack_size : 0;
}

static bool hold_or_play(Import *import, const TraceEvent *event)
{
    if (!import->is_holding)
        return play_event(import, event);
    g_array_append_vals(import->held, event, 1);
    trace_event_keep(&g_array_index(import->held, TraceEvent, import->held->len - 1));
    import->held_timed += is_timed(event);
    import->held_stack_bytes += stack_bytes(event);
    return (import->held_timed < PREVIEW_EVENTS && import->held->len < MAX_HELD_EVENTS &&
            import->held_stack_bytes < MAX_KEPT_STACK_BYTES) ||
           release_held(import);
}

static void delayed_free(void *delayed)
{
    trace_event_clear(&((Delayed *)delayed)->event);
    g_free(delayed);
}

// Until the end, a late CPU must be taken to have wrapped. Much of the trace is then still to come.
static bool release_delayed(Import *import, bool is_at_end)
{
    bool is_taken = true;
    while (is_taken && import->delayed.length > (is_at_end ? 0 : MAX_HELD_EVENTS)) {
        Delayed *next = g_queue_pop_head(&import->delayed);
        bool has_wrapped = next->begins_cpu &&
                           !(is_at_end && coverage_was_quiet(import->coverage, next->event.cpu));
        is_taken = (!has_wrapped || start_over(import, &next->event)) &&
                   hold_or_play(import, &next->event);
        import->delayed_stack_bytes -= stack_bytes(&next->event);
        delayed_free(next);
    }
    return is_taken;
}

static bool take_event(TraceSink *sink, const TraceEvent *event)
{
    Import *import = (Import *)sink;
    CoverageStep step = coverage_follow(import->coverage, event);
    if (step == COVERAGE_LOST_START)
        return true;
    if (step == COVERAGE_GOES_ON && !import->delayed.length)
        return hold_or_play(import, event);
    Delayed *delayed = g_memdup2(&(Delayed){ *event, step == COVERAGE_BEGINS }, sizeof(Delayed));
    if (stack_bytes(event) && import->delayed_stack_bytes > MAX_KEPT_STACK_BYTES)
        delayed->event.sample.user_stack_size = 0;
    import->delayed_stack_bytes += stack_bytes(&delayed->event);
    trace_event_keep(&delayed->event);
    g_queue_push_tail(&import->delayed, delayed);
    return release_delayed(import, false);
}

static void take_expectation(TraceSink *sink, TraceKind kind)
{
    Import *import = (Import *)sink;
    coverage_expect(import->coverage, kind);
    timing_expect(import->timing, kind);
}

static void take_scope(TraceSink *sink, TraceScope scope)
{
    coverage_narrow(((Import *)sink)->coverage, scope);
}

static void take_cpu_count(TraceSink *sink, uint32_t count)
{
    timing_count_cpus(((Import *)sink)->timing, count);
}

static void take_description(TraceSink *sink, const char *key, const char *text)
{
    Import *import = (Import *)sink;
    provenance_describe(&import->provenance, key, text);
    writer_set_meta(import->writer, field_text(key, *text ? text : NULL));
}

static void take_warning(TraceSink *sink, const char *text)
{
    g_ptr_array_add(((Import *)sink)->warnings, g_strdup(text));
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

static bool refuse_as_empty(Import *import)
{
    const char *warning = import->warnings->len ? import->warnings->pdata[0] : "";
    g_set_error(&import->error, IMPORT_ERROR, 0,
                "%.*s%sit holds no samples, no sched_switch and no kvm_exit" HINT
                "record with: perf record -a --all-cgroups -e sched:sched_switch "
                "-e sched:sched_wakeup -e kvm:kvm_entry -e kvm:kvm_exit",
                (int)strcspn(warning, "\n"), warning, *warning ? "; " : "");
    return false;
}

static bool finish(Import *import)
{
    if (!release_delayed(import, true) || (import->is_holding && !release_held(import)))
        return false;
    if (!import->has_measurements)
        return refuse_as_empty(import);
    g_autoptr(ImportNote) note = import_note_new();
    coverage_explain(import->coverage, note);
    if (import->start_ns) {
        import_note_say(note, "covers all CPUs only from %.3f s on, and the rest is left out",
                        (double)import->start_ns / NS_PER_S);
        import_note_advise(note, "larger buffers");
    }
    if (!sampled_events_finish(import->events, note, &import->error))
        return false;
    for (unsigned i = 0; i < import->warnings->len; i++)
        writer_warn(import->writer, "%s", (const char *)import->warnings->pdata[i]);
    count_losses(import);
    profile_finish(import->profile, note);
    guest_names_finish(import->guests);
    timing_finish(import->timing);
    if (!end_interval(import, MAX(import->now_ns, import->interval_start_ns + 1)))
        return false;
    if (import->gaps || timing_misses_wakeups(import->timing))
        writer_set_meta(import->writer, field_figure("misses_waits", 1));
    timing_explain(import->timing, note);
    trace_threads_finish(import->threads, note);
    g_autofree char *text = import_note_text(note);
    if (text)
        writer_warn(import->writer, "%s", text);
    return true;
}

static void import_clear(Import *import)
{
    g_clear_error(&import->error);
    g_ptr_array_unref(import->warnings);
    g_queue_clear_full(&import->delayed, delayed_free);
    g_array_unref(import->held);
    profile_free(import->profile);
    timing_free(import->timing);
    coverage_free(import->coverage);
    sampled_events_free(import->events);
    trace_threads_free(import->threads);
    g_string_chunk_free(import->sink.names);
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
        .sink = { take_event, take_expectation, take_scope, take_cpu_count, take_description,
                  take_warning, g_string_chunk_new(NAME_BLOCK_BYTES) },
        .writer = writer,
        .guests = guests,
        .threads = trace_threads_new(writer, guests),
        .events = sampled_events_new(writer, settings->event),
        .coverage = coverage_new(),
        .provenance = provenance_of(fd),
        .held = g_array_sized_new(false, false, sizeof(TraceEvent), PREVIEW_EVENTS),
        .is_holding = true,
        .warnings = g_ptr_array_new_with_free_func(g_free),
    };
    g_array_set_clear_func(import.held, (GDestroyNotify)trace_event_clear);
    import.timing = timing_new(writer, import.threads, settings->keeps_slices);
    import.profile = profile_new(&(ProfileSources){ writer, import.threads, guests, import.events,
                                                    &import.provenance, settings->debug_dirs });
    writer_set_meta(writer, field_text("source", "import"));

    GError *fault = NULL;
    bool is_imported = trace_read(input, &import.sink, &fault) && !import.error && finish(&import);
    if (!is_imported)
        g_propagate_prefixed_error(error, fault ?: g_steal_pointer(&import.error), "%s: ", name);
    import_clear(&import);
    return is_imported;
}
