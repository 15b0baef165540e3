// The messages and field numbers are those of pprof's profile.proto.

#include "host/output/export/pprof.h"

#include "host/output/escape.h"
#include "host/output/export/flame.h"

#include <string.h>
#define ZLIB_CONST
#include <zlib.h>

enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE = 2,
    PROFILE_MAPPING = 3,
    PROFILE_LOCATION = 4,
    PROFILE_FUNCTION = 5,
    PROFILE_STRING = 6,
    PROFILE_TIME_NS = 9,
    PROFILE_DURATION_NS = 10,
    PROFILE_PERIOD_TYPE = 11,
    PROFILE_PERIOD = 12,
    PROFILE_COMMENT = 13,
};
enum {
    PAIR_FIRST = 1,
    PAIR_SECOND = 2
}; // of a ValueType, and of a Label
enum {
    SAMPLE_LOCATIONS = 1,
    SAMPLE_VALUES = 2,
    SAMPLE_LABEL = 3
};
enum {
    MAPPING_ID = 1,
    MAPPING_HAS_FUNCTIONS = 7
};
enum {
    LOCATION_ID = 1,
    LOCATION_MAPPING = 2,
    LOCATION_LINE = 4,
    LINE_FUNCTION = 1
};
enum {
    FUNCTION_ID = 1,
    FUNCTION_NAME = 2,
    FUNCTION_FILE = 4
};

enum {
    WIRE_VARINT = 0,
    WIRE_BYTES = 2,
    THE_MAPPING = 1
};

typedef struct {
    GByteArray *bytes;
    GHashTable *strings; // index by text
    GHashTable *frames;  // the ids of those that have their location and function
    Figure period_ns;    // UNKNOWN unless a clock drove the sampler
    size_t sample_count;
} Profile;

static void put_varint(GByteArray *out, uint64_t value)
{
    do {
        uint8_t byte = (value & 0x7f) | (value >= 0x80 ? 0x80 : 0);
        g_byte_array_append(out, &byte, 1);
    } while (value >>= 7);
}

static void put_number(GByteArray *out, unsigned field, uint64_t value)
{
    put_varint(out, field << 3 | WIRE_VARINT);
    put_varint(out, value);
}

static void put_bytes(GByteArray *out, unsigned field, const void *data, size_t size)
{
    put_varint(out, field << 3 | WIRE_BYTES);
    put_varint(out, size);
    g_byte_array_append(out, data, size);
}

// Empties MESSAGE, for the next one.
static void put_message(GByteArray *out, unsigned field, GByteArray *message)
{
    put_bytes(out, field, message->data, message->len);
    g_byte_array_set_size(message, 0);
}

// Fields may come in any order, so each string is written where it is first needed.
static unsigned string_index(Profile *profile, const char *text)
{
    void *index;
    text = text ?: "";
    if (g_hash_table_lookup_extended(profile->strings, text, NULL, &index))
        return GPOINTER_TO_UINT(index);

    index = GUINT_TO_POINTER(g_hash_table_size(profile->strings));
    g_hash_table_insert(profile->strings, (char *)text, index);
    g_autofree char *escaped = escape_text(text);
    put_bytes(profile->bytes, PROFILE_STRING, escaped, strlen(escaped));
    return GPOINTER_TO_UINT(index);
}

static void put_pair(Profile *profile, GByteArray *out, unsigned field, const char *first,
                     const char *second)
{
    g_autoptr(GByteArray) pair = g_byte_array_new();
    put_number(pair, PAIR_FIRST, string_index(profile, first));
    put_number(pair, PAIR_SECOND, string_index(profile, second));
    put_message(out, field, pair);
}

// A frame's location and function have the same id. Parca insists that ids come in order, from 1.
static unsigned frame_id(Profile *profile, const NamedFrame *frame)
{
    unsigned id = GPOINTER_TO_UINT(g_hash_table_lookup(profile->frames, frame));
    if (id)
        return id;
    id = g_hash_table_size(profile->frames) + 1;
    g_hash_table_insert(profile->frames, (void *)frame, GUINT_TO_POINTER(id));

    g_autoptr(GByteArray) message = g_byte_array_new();
    put_number(message, FUNCTION_ID, id);
    put_number(message, FUNCTION_NAME, string_index(profile, frame->function));
    put_number(message, FUNCTION_FILE, string_index(profile, frame->module));
    put_message(profile->bytes, PROFILE_FUNCTION, message);

    g_autoptr(GByteArray) line = g_byte_array_new();
    put_number(line, LINE_FUNCTION, id);
    put_number(message, LOCATION_ID, id);
    put_number(message, LOCATION_MAPPING, THE_MAPPING);
    put_message(message, LOCATION_LINE, line);
    put_message(profile->bytes, PROFILE_LOCATION, message);
    return id;
}

static void put_sample(Profile *profile, const FlameNode *leaf, int64_t count)
{
    g_autoptr(GByteArray) sample = g_byte_array_new();
    g_autoptr(GByteArray) packed = g_byte_array_new();
    const char *space = leaf->frame->space;
    const FlameNode *process = leaf;
    for (; process->frame; process = process->parent)
        put_varint(packed, frame_id(profile, process->frame));
    put_message(sample, SAMPLE_LOCATIONS, packed);

    put_varint(packed, count);
    if (profile->period_ns != UNKNOWN)
        put_varint(packed, (uint64_t)count * profile->period_ns);
    put_message(sample, SAMPLE_VALUES, packed);

    const FlameNode *container = process->parent->is_container ? process->parent : NULL;
    const FlameNode *tenant = (container ?: process)->parent;
    put_pair(profile, sample, SAMPLE_LABEL, "tenant", tenant->name);
    put_pair(profile, sample, SAMPLE_LABEL, "tenant_key", tenant->tenant_key);
    put_pair(profile, sample, SAMPLE_LABEL, "kind", tenant->kind);
    if (container)
        put_pair(profile, sample, SAMPLE_LABEL, "container", container->name);
    put_pair(profile, sample, SAMPLE_LABEL, "process", process->name);
    put_pair(profile, sample, SAMPLE_LABEL, "space", space);
    put_message(profile->bytes, PROFILE_SAMPLE, sample);
    profile->sample_count++;
}

static Figure find_period_ns(Recording *recording)
{
    g_autofree char *event = recording_meta_text(recording, "sample_event");
    Figure hz = recording_meta_figure(recording, "sample_hz");
    return hz > 0 && event && g_str_has_prefix(event, "cpu-clock") ? NS_PER_S / hz : UNKNOWN;
}

static void put_header(Profile *profile, Recording *recording)
{
    GByteArray *out = profile->bytes;
    string_index(profile, "");
    put_pair(profile, out, PROFILE_SAMPLE_TYPE, "samples", "count");
    if (profile->period_ns != UNKNOWN) {
        put_pair(profile, out, PROFILE_SAMPLE_TYPE, "cpu", "nanoseconds");
        put_pair(profile, out, PROFILE_PERIOD_TYPE, "cpu", "nanoseconds");
        put_number(out, PROFILE_PERIOD, profile->period_ns);
    }

    Span window = recording_window(recording);
    Figure started_ns = recording_meta_figure(recording, "started_ns");
    if (started_ns != UNKNOWN)
        put_number(out, PROFILE_TIME_NS, (uint64_t)started_ns + window.start_ns);
    put_number(out, PROFILE_DURATION_NS, window.end_ns - window.start_ns);

    // It tells pprof not to look for binaries.
    g_autoptr(GByteArray) mapping = g_byte_array_new();
    put_number(mapping, MAPPING_ID, THE_MAPPING);
    put_number(mapping, MAPPING_HAS_FUNCTIONS, true);
    put_message(out, PROFILE_MAPPING, mapping);
}

static void write_gzipped(FILE *out, const GByteArray *bytes)
{
    enum {
        GZIP_WINDOW = MAX_WBITS + 16,
        MEMORY_LEVEL = 8
    };
    z_stream stream = { .next_in = bytes->data, .avail_in = bytes->len };
    int status = deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW, MEMORY_LEVEL,
                              Z_DEFAULT_STRATEGY);
    while (status == Z_OK) {
        uint8_t chunk[16384];
        stream.next_out = chunk;
        stream.avail_out = sizeof(chunk);
        status = deflate(&stream, Z_FINISH);
        fwrite(chunk, 1, sizeof(chunk) - stream.avail_out, out);
    }
    deflateEnd(&stream);
}

// Stacks that are too rare for a sample each. One of them, picked by its count, stands for all, so
// every function's figures stay right on average.
typedef struct {
    const FlameNode *pick;
    int64_t count;
} Pool;

static void empty_pool(Profile *profile, Pool *pool)
{
    if (pool->pick)
        put_sample(profile, pool->pick, pool->count);
    *pool = (Pool){ 0 };
}

static void put_stack(Profile *profile, const FlameNode *leaf, int64_t least, Pool *pool)
{
    if (leaf->self >= least) {
        put_sample(profile, leaf, leaf->self);
        return;
    }
    pool->count += leaf->self;
    if (!pool->pick || g_random_double() * (double)pool->count < (double)leaf->self)
        pool->pick = leaf;
    if (pool->count >= least)
        empty_pool(profile, pool);
}

static bool fits(const Profile *profile, PprofLimits limits)
{
    return profile->sample_count <= limits.max_samples && profile->bytes->len <= limits.max_bytes;
}

// Pools each tenant's stacks that were seen under LEAST times. Gives NULL if that does not fit.
static GByteArray *encode(const Flame *flame, Recording *recording, int64_t least,
                          PprofLimits limits)
{
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    g_autoptr(GHashTable) strings = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) frames = g_hash_table_new(NULL, NULL);
    Profile profile = { bytes, strings, frames, find_period_ns(recording) };
    put_header(&profile, recording);
    g_autofree char *comment =
        g_strdup_printf("stacks with under %" G_GINT64_FORMAT " samples were thinned", least);
    if (least > 1)
        put_number(bytes, PROFILE_COMMENT, string_index(&profile, comment));

    Pool pool = { 0 };
    unsigned depth = 0;
    const FlameNode *node = flame_root(flame);
    while (fits(&profile, limits) && (node = flame_next(node, &depth))) {
        if (depth == 1)
            empty_pool(&profile, &pool);
        else if (node->self)
            put_stack(&profile, node, least, &pool);
    }
    empty_pool(&profile, &pool);
    return fits(&profile, limits) ? g_steal_pointer(&bytes) : NULL;
}

static const PprofLimits no_limits = { SIZE_MAX, SIZE_MAX };

bool export_pprof_within(FILE *out, Analysis *analysis, PprofLimits limits, GError **error)
{
    g_autoptr(Flame) flame = flame_new(analysis, error);
    if (!flame)
        return false;
    g_autoptr(GByteArray) bytes = NULL;
    // With one stack for each tenant, no more can be done.
    for (int64_t least = 1; !bytes; least *= 2)
        bytes = encode(flame, analysis_recording(analysis), least,
                       least > flame_root(flame)->total ? no_limits : limits);
    write_gzipped(out, bytes);
    return true;
}

bool export_pprof(FILE *out, Analysis *analysis, GError **error)
{
    return export_pprof_within(out, analysis, no_limits, error);
}
