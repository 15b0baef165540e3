#include "host/import/perf_events.h"

#include "host/resolve/event_names.h"

#include <stdio.h>

void perf_events_init(PerfEvents *events)
{
    events->list = g_ptr_array_new_with_free_func(g_free);
    events->by_id = g_hash_table_new(NULL, NULL);
}

void perf_events_clear(PerfEvents *events)
{
    g_ptr_array_unref(events->list);
    g_hash_table_unref(events->by_id);
}

void perf_event_rename(PerfEvent *event, const char *name)
{
    char cut[64];
    if (g_strlcpy(cut, name, sizeof cut))
        event->name = g_intern_string(cut);
}

// Old versions of perf write no names to a pipe, and a truncated file has lost them.
static void name_by_attr(PerfEvent *event)
{
    const struct perf_event_attr *attr = &event->attr;
    g_autofree char *plain =
        event_name(attr) ?: g_strdup_printf("%u:0x%llx", attr->type, attr->config);
    const char *modifier = attr->exclude_kernel ? ":u" : attr->exclude_user ? ":k" : "";
    g_autofree char *name = g_strconcat(plain, modifier, NULL);
    perf_event_rename(event, name);
}

bool perf_events_add(PerfEvents *events, Bytes attr, Bytes ids, GError **error)
{
    enum {
        MAX_EVENTS = 4096
    };
    if (attr.left < PERF_ATTR_SIZE_VER0 || events->list->len == MAX_EVENTS) {
        g_set_error(error, IMPORT_ERROR, 0, "its list of events is damaged, or has over %d of them",
                    MAX_EVENTS);
        return false;
    }
    PerfEvent *event = g_new0(PerfEvent, 1);
    memcpy(&event->attr, attr.at, MIN(attr.left, sizeof event->attr));
    event->id_count = ids.left / sizeof(uint64_t);
    name_by_attr(event);
    g_ptr_array_add(events->list, event);
    while (ids.left >= sizeof(uint64_t))
        g_hash_table_insert(events->by_id, GSIZE_TO_POINTER(bytes_u64(&ids)), event);
    return true;
}

void perf_events_number_namesakes(PerfEvents *events)
{
    g_autoptr(GHashTable) counts = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < events->list->len && !events->has_cgroups; i++) {
        PerfEvent *event = events->list->pdata[i];
        unsigned count = GPOINTER_TO_UINT(g_hash_table_lookup(counts, event->name)) + 1;
        g_hash_table_insert(counts, (void *)event->name, GUINT_TO_POINTER(count));
        g_autofree char *numbered = g_strdup_printf("%s#%u", event->name, count);
        event->name = count > 1 ? g_intern_string(numbered) : event->name;
    }
}

// perf sees to it that the id has the same place in the records of all events. It is 0 in those
// that perf made up itself.
static uint64_t read_id(const struct perf_event_attr *attr, Bytes record)
{
    enum {
        BEFORE_ID = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR,
        FROM_ID_ON = PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU,
    };
    uint64_t type = attr->sample_type;
    bool is_identified = type & PERF_SAMPLE_IDENTIFIER;
    bool is_sample = (uint32_t)bytes_u64(&record) == PERF_RECORD_SAMPLE;
    if (!(is_identified || type & PERF_SAMPLE_ID) || !(is_sample || attr->sample_id_all))
        return 0;
    if (is_sample)
        bytes_take(&record, is_identified ? 0 : 8 * __builtin_popcountll(type & BEFORE_ID));
    else
        bytes_take(&record,
                   record.left - (is_identified ? 8 : 8 * __builtin_popcountll(type & FROM_ID_ON)));
    return bytes_u64(&record);
}

PerfEvent *perf_events_find(const PerfEvents *events, Bytes record)
{
    if (!events->list->len)
        return NULL;
    PerfEvent *first = events->list->pdata[0];
    uint64_t id = events->list->len > 1 ? read_id(&first->attr, record) : 0;
    return id ? g_hash_table_lookup(events->by_id, GSIZE_TO_POINTER(id)) : first;
}

// Finds a line such as "field:char prev_comm[16]; offset:8; size:16; signed:1;". libtraceevent's
// parser is not made for hostile input, and these lines are all that we need.
static bool find_field(void *text, const char *name, FormatField *field)
{
    enum {
        MAX_LINE_BYTES = 256
    };
    for (const char *at = text; (at = strstr(at, "\tfield:")); at++) {
        g_autofree char *line = g_strndup(at, MAX_LINE_BYTES);
        char declaration[128];
        if (sscanf(line, " field:%127[^;]; offset:%6d; size:%6d;", declaration, &field->offset,
                   &field->size) != 3)
            continue;
        field->is_dynamic = g_str_has_prefix(declaration, "__data_loc ");
        field->is_plain = !strpbrk(declaration, "*[");
        if (g_str_has_suffix(declaration, "]") && strchr(declaration, '['))
            *strrchr(declaration, '[') = '\0';
        const char *last_word = strrchr(g_strdelimit(declaration, "*", ' '), ' ');
        if (last_word && g_str_equal(last_word + 1, name))
            return true;
    }
    return false;
}

static bool bind_event(PerfEvent *event, const char *name, char *text, GError **error)
{
    event->has_format = true;
    return trace_kind_of(name, strlen(name)) == TRACE_OTHER ||
           tracepoint_bind(&event->tracepoint, &(TracepointFormat){ name, false, find_field, text },
                           error);
}

// A format starts with the lines "name: NAME" and "ID: NUMBER".
static bool bind_format(PerfEvents *events, Bytes format, GError **error)
{
    enum {
        MAX_FORMAT_BYTES = 1 << 20
    };
    g_autofree char *text = g_strndup((const char *)format.at, MIN(format.left, MAX_FORMAT_BYTES));
    const char *id = strstr(text, "\nID: ");
    if (!id || !g_str_has_prefix(text, "name: "))
        return true;
    g_autofree char *name = g_strndup(text + strlen("name: "), id - text - strlen("name: "));
    uint64_t config = g_ascii_strtoull(id + strlen("\nID: "), NULL, 10);
    for (unsigned i = 0; i < events->list->len; i++) {
        PerfEvent *event = events->list->pdata[i];
        if (perf_event_is_tracepoint(event) && event->attr.config == config && !event->has_format &&
            !bind_event(event, name, text, error))
            return false;
    }
    return true;
}

static bool bind_system(PerfEvents *events, Bytes *data, GError **error)
{
    for (uint32_t count = bytes_u32(data); count && !data->is_short; count--) {
        if (!bind_format(events, bytes_take_part(data, bytes_u64(data)), error))
            return false;
    }
    return true;
}

bool perf_events_bind_formats(PerfEvents *events, Bytes data, GError **error)
{
    bytes_take(&data, strlen("\x17\x08\x44tracing"));
    bytes_text(&data);            // the version
    bytes_take(&data, 1 + 1 + 4); // the byte order, and the sizes of a long and a page
    for (int i = 0; i < 2; i++) { // header_page and header_event
        bytes_text(&data);
        bytes_take(&data, bytes_u64(&data));
    }
    if (!bind_system(events, &data, error))
        return false;
    for (uint32_t count = bytes_u32(&data); count && !data.is_short; count--) {
        bytes_text(&data); // the name of a system
        if (!bind_system(events, &data, error))
            return false;
    }
    return true;
}
