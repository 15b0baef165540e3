#include "host/output/export/trace_events.h"

#include "host/output/escape.h"

#include <inttypes.h>

typedef struct {
    unsigned number;
    GHashTable *tracks; // by number
} Group;

struct Track {
    int64_t number;
    TraceEvents *events;
    const Group *group;
    int64_t start_ns; // these three are of its last slice, which is not written yet
    uint64_t duration_ns;
    GString *fields;
};

struct TraceEvents {
    FILE *out;
    bool has_any;
    GHashTable *groups; // by key
    GString *text;
};

static void begin_event(TraceEvents *events, char phase, const Group *group, int64_t track)
{
    fprintf(events->out, "%s\n{\"ph\":\"%c\",\"pid\":%u,\"tid\":%" PRId64 ",",
            events->has_any ? "," : "", phase, group->number, track);
    events->has_any = true;
}

// Times are in microseconds.
static void write_last_slice(const Track *track)
{
    if (!track->fields->len)
        return;
    begin_event(track->events, 'X', track->group, track->number);
    fprintf(track->events->out, "\"ts\":%" PRId64 ".%03d,\"dur\":%" PRIu64 ".%03d,%s}",
            track->start_ns / 1000, (int)(track->start_ns % 1000), track->duration_ns / 1000,
            (int)(track->duration_ns % 1000), track->fields->str);
}

static void track_end(void *data)
{
    Track *track = data;
    write_last_slice(track);
    g_string_free(track->fields, true);
    g_free(track);
}

static void group_end(void *data)
{
    Group *group = data;
    g_hash_table_unref(group->tracks);
    g_free(group);
}

TraceEvents *trace_events_begin(FILE *out)
{
    fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[", out);
    TraceEvents *events = g_new(TraceEvents, 1);
    *events =
        (TraceEvents){ out,
                       .groups = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, group_end),
                       .text = g_string_new(NULL) };
    return events;
}

void trace_events_end(TraceEvents *events)
{
    g_hash_table_unref(events->groups);
    fputs("\n]}\n", events->out);
    g_string_free(events->text, true);
    g_free(events);
}

// KIND is "process" or "thread".
static void write_name(TraceEvents *events, const char *kind, const Group *group, int64_t track,
                       const char *name)
{
    escape_append_json(g_string_truncate(events->text, 0), name);
    begin_event(events, 'M', group, track);
    fprintf(events->out,
            "\"ts\":0,\"cat\":\"__metadata\",\"name\":\"%s_name\",\"args\":{\"name\":%s}}", kind,
            events->text->str);
}

Track *trace_events_track(TraceEvents *events, const char *key, const char *group_name,
                          int64_t number, const char *name)
{
    Group *group = g_hash_table_lookup(events->groups, key);
    if (!group) {
        group = g_new(Group, 1);
        *group = (Group){ g_hash_table_size(events->groups) + 1,
                          g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, track_end) };
        g_hash_table_insert(events->groups, g_strdup(key), group);
        write_name(events, "process", group, number, group_name);
    }
    Track *track = g_hash_table_lookup(group->tracks, &number);
    if (!track) {
        track = g_new(Track, 1);
        *track = (Track){ number, events, group, .fields = g_string_new(NULL) };
        g_hash_table_add(group->tracks, track);
        write_name(events, "thread", group, number, name);
    }
    return track;
}

void track_add(Track *track, const TrackSlice *slice)
{
    if (slice->start_ns < 0 || slice->duration_ns < 0)
        return;
    GString *fields = track->events->text;
    g_string_printf(fields, "\"cat\":\"%s\",\"name\":", slice->category);
    escape_append_json(fields, slice->name);
    g_string_append_printf(fields, ",\"args\":{%s}", slice->details->str);
    if (slice->may_continue && track->start_ns + track->duration_ns == (uint64_t)slice->start_ns &&
        g_string_equal(fields, track->fields)) {
        track->duration_ns += slice->duration_ns;
        return;
    }
    write_last_slice(track);
    track->start_ns = slice->start_ns;
    track->duration_ns = slice->duration_ns;
    g_string_assign(track->fields, fields->str);
}

static GString *begin_detail(GString *details, const char *name)
{
    g_string_append(details, details->len ? ",\"" : "\"");
    return g_string_append(g_string_append(details, name), "\":");
}

void details_add_text(GString *details, const char *name, const char *text)
{
    if (text)
        escape_append_json(begin_detail(details, name), text);
}

void details_add_number(GString *details, const char *name, int64_t number)
{
    if (number >= 0)
        g_string_append_printf(begin_detail(details, name), "%" PRId64, number);
}
