#include "host/import/sampled_events.h"

// Only damage gives a longer one, and it must not overflow our sums.
#define MAX_PERIOD (UINT64_C(1) << 40)

enum {
    MAX_LISTED = 8,
};

struct SampledEvents {
    Writer *writer;
    const char *wanted;
    const char *chosen;
    GHashTable *names; // NameIds, by the interned name
    GString *others;   // a list of those that were not chosen
    unsigned other_count;
};

SampledEvents *sampled_events_new(Writer *writer, const char *wanted)
{
    SampledEvents *events = g_new(SampledEvents, 1);
    *events = (SampledEvents){ .writer = writer,
                               .wanted = wanted,
                               .names = g_hash_table_new(NULL, NULL),
                               .others = g_string_new("") };
    return events;
}

void sampled_events_free(SampledEvents *events)
{
    g_hash_table_unref(events->names);
    g_string_free(events->others, true);
    g_free(events);
}

// As "cycles:u" and "cpu-clock/freq=99/" are "cycles" and "cpu-clock".
static bool is_called(const char *event, const char *name)
{
    return g_str_has_prefix(event, name) && strchr(":/", event[strlen(name)]);
}

static bool measures_time(const char *event)
{
    static const char *const names[] = { "cpu-clock", "task-clock", "cycles", "cpu-cycles",
                                         "cpu_core/cycles" };
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        if (is_called(event, names[i]))
            return true;
    }
    return false;
}

void sampled_events_choose(SampledEvents *events, const TraceEvent *first, size_t count)
{
    for (const TraceEvent *event = first; !events->chosen && event < first + count; event++) {
        const char *name = event->kind == TRACE_SAMPLE ? event->sample.event : NULL;
        if (name && (events->wanted ? g_str_equal(name, events->wanted) : measures_time(name)))
            events->chosen = name;
    }
}

static NameId add_event(SampledEvents *events, const char *event)
{
    NameId name = writer_name(events->writer, event);
    g_hash_table_insert(events->names, (void *)event, GSIZE_TO_POINTER(name));
    if (!events->chosen && (!events->wanted || is_called(event, events->wanted)))
        events->chosen = event;
    if (event != events->chosen && events->other_count++ <= MAX_LISTED)
        g_string_append_printf(events->others, "%s%s", events->others->len ? ", " : "",
                               events->other_count <= MAX_LISTED ? event : "...");
    return name;
}

bool sampled_events_add(SampledEvents *events, const TraceSample *sample, RowId tenant)
{
    NameId name = GPOINTER_TO_SIZE(g_hash_table_lookup(events->names, sample->event))
                      ?: (size_t)add_event(events, sample->event);
    if (sample->period && sample->period <= MAX_PERIOD)
        writer_add(events->writer, &(CounterRow){ tenant, name, (Figure)sample->period });
    return sample->event == events->chosen;
}

bool sampled_events_finish(SampledEvents *events, ImportNote *note, GError **error)
{
    if (events->wanted && !events->chosen) {
        g_set_error(error, IMPORT_ERROR, 0, "it has no samples of %s" HINT "%s%s", events->wanted,
                    events->other_count ? "give --event one of: " : "leave out --event",
                    events->others->str);
        return false;
    }
    if (events->chosen)
        writer_set_meta(events->writer, field_text("sample_event", events->chosen));
    if (events->other_count) {
        import_note_say(note, "is shown by its samples of %s, not %s", events->chosen,
                        events->others->str);
        import_note_advise(note, "import --event; report --view counters");
    }
    return true;
}
