// The layouts are those of trace-cmd.dat.v6(5) and trace-cmd.dat.v7(5).
#include "host/import/trace_dat_prepare.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

enum {
    SECTION_OPTIONS = 0,
    SECTION_FLYRECORD = 3,
    SECTION_IS_COMPRESSED = 1,
    SECTION_HEADER_BYTES = 16,
    OPTION_DONE = 0,
    OPTION_CPUSTAT = 2,
    OPTION_BUFFER = 3,
    OPTION_TRACECLOCK = 4,
};

// Walks the file. Past its end every field reads as zero, and is_cut is set.
typedef struct {
    TraceInput *input;
    uint64_t at;
    bool is_cut;
    bool lacks_data; // and not only what follows it
    uint32_t page_size;
    char clock[32];
    GArray *patches;
} Walk;

typedef struct {
    uint64_t offset;
    uint64_t value;
    size_t size;
} Patch;

static void skip(Walk *walk, uint64_t size)
{
    walk->is_cut |= size > trace_input_size(walk->input) - walk->at;
    walk->at = walk->is_cut ? trace_input_size(walk->input) : walk->at + size;
}

static uint64_t number(Walk *walk, size_t size)
{
    uint64_t value = 0;
    if (pread(trace_input_fd(walk->input), &value, size, (off_t)walk->at) != (ssize_t)size)
        walk->is_cut = true;
    skip(walk, size);
    return walk->is_cut ? 0 : GUINT64_FROM_LE(value);
}

// The start of the text at the present position, which stays where it is.
static char *peek_text(const Walk *walk, uint64_t size)
{
    enum {
        MAX_BYTES = 1024
    };
    char text[MAX_BYTES];
    ssize_t count = pread(trace_input_fd(walk->input), text, MIN(size, MAX_BYTES), (off_t)walk->at);
    return g_strndup(text, MAX(count, 0));
}

static void skip_text(Walk *walk)
{
    g_autofree char *text = peek_text(walk, UINT64_MAX);
    skip(walk, strlen(text) + 1);
}

static void patch(Walk *walk, uint64_t offset, uint64_t value, size_t size)
{
    g_array_append_vals(walk->patches, &(Patch){ offset, GUINT64_TO_LE(value), size }, 1);
}

// From a list such as "local [global] counter".
static void read_clock(Walk *walk, uint64_t size)
{
    g_autofree char *text = peek_text(walk, size);
    const char *chosen = strchr(text, '[');
    if (chosen)
        sscanf(chosen, "[%31[^]]", walk->clock);
}

static void skip_formats(Walk *walk)
{
    for (uint64_t count = number(walk, 4); count && !walk->is_cut; count--)
        skip(walk, number(walk, 8));
}

// Returns the number of CPUs, with the walk at their index.
static uint64_t skip_v6_headers(Walk *walk)
{
    for (int i = 0; i < 2; i++) { // header_page and header_event
        skip_text(walk);
        skip(walk, number(walk, 8));
    }
    skip_formats(walk);
    for (uint64_t systems = number(walk, 4); systems && !walk->is_cut; systems--) {
        skip_text(walk);
        skip_formats(walk);
    }
    skip(walk, number(walk, 4)); // kallsyms
    skip(walk, number(walk, 4)); // printk's formats
    skip(walk, number(walk, 8)); // the names of threads
    uint64_t cpus = number(walk, 4);
    g_autofree char *options = peek_text(walk, sizeof "options  ");
    if (g_str_equal(options, "options  ")) {
        skip_text(walk);
        while (number(walk, 2) != OPTION_DONE)
            skip(walk, number(walk, 4));
    }
    g_autofree char *form = peek_text(walk, sizeof "flyrecord");
    skip(walk, sizeof "flyrecord");
    return g_str_equal(form, "flyrecord") ? MIN(cpus, TRACE_MAX_CPUS) : 0;
}

// Returns whether any data is left.
static bool mend_v6(Walk *walk)
{
    uint64_t file_size = trace_input_size(walk->input), kept = 0;
    for (uint64_t cpus = skip_v6_headers(walk); cpus && !walk->is_cut; cpus--) {
        uint64_t offset = number(walk, 8), size = number(walk, 8);
        uint64_t room = file_size - MIN(offset, file_size);
        if (size > room) {
            size = room - room % walk->page_size;
            patch(walk, walk->at - 8, size, 8);
            walk->lacks_data = true;
        }
        kept += size;
    }
    bool has_index = !walk->is_cut;
    Walk ahead = *walk; // the clocks may follow the index
    uint64_t size = number(&ahead, 8);
    read_clock(&ahead, size < walk->page_size ? size : 0);
    memcpy(walk->clock, ahead.clock, sizeof walk->clock);
    walk->is_cut |= walk->lacks_data;
    return has_index && kept;
}

// What the options of a version 7 file say before its data.
typedef struct {
    uint64_t link;    // where the offset of the next options is kept
    GArray *cpus;     // those that have data, in the order in which it is stored
    int32_t stat_cpu; // whose statistics are being read
} Options;

static void read_option(Walk *walk, Options *options, uint64_t id, uint64_t size)
{
    g_autofree char *text = peek_text(walk, size);
    const char *read = strstr(text, "read events: ");
    if (id == OPTION_TRACECLOCK)
        read_clock(walk, size);
    if (id == OPTION_CPUSTAT && g_str_has_prefix(text, "CPU: "))
        options->stat_cpu = (int32_t)g_ascii_strtoull(text + strlen("CPU: "), NULL, 10);
    if (id == OPTION_CPUSTAT && read && g_ascii_strtoull(read + strlen("read events: "), NULL, 10))
        g_array_append_val(options->cpus, options->stat_cpu);
}

// Follows the chain of options, and leaves the walk after the last that is whole.
static bool follow_options(Walk *walk, Options *options)
{
    uint64_t next = number(walk, 8);
    while (next >= walk->at && !walk->is_cut) {
        Walk ahead = *walk;
        skip(&ahead, next - walk->at + SECTION_HEADER_BYTES);
        for (uint64_t id; (id = number(&ahead, 2)) != OPTION_DONE;) {
            uint64_t size = number(&ahead, 4);
            read_option(&ahead, options, id, size);
            skip(&ahead, size);
        }
        skip(&ahead, 4);
        next = number(&ahead, 8);
        if (ahead.is_cut)
            return false;
        *walk = ahead;
        options->link = walk->at - 8;
    }
    return !walk->is_cut;
}

static void append(GByteArray *bytes, uint64_t value, size_t size)
{
    value = GUINT64_TO_LE(value);
    g_byte_array_append(bytes, (const uint8_t *)&value, size);
}

// Each CPU's data starts on a page, and is a count of chunks and then the chunks.
static uint32_t index_cpus(Walk *walk, const GArray *cpus, GByteArray *index)
{
    uint32_t found = 0;
    for (; found < cpus->len && !walk->is_cut; found++) {
        skip(walk, (walk->page_size - walk->at % walk->page_size) % walk->page_size);
        uint64_t start = walk->at, end = start, whole = 0;
        for (uint64_t chunks = number(walk, 4); whole < chunks; whole++, end = walk->at) {
            skip(walk, number(walk, 4) + 4);
            if (walk->is_cut)
                break;
        }
        if (!whole)
            break;
        patch(walk, start, whole, 4);
        append(index, g_array_index(cpus, int32_t, found), 4);
        append(index, start, 8);
        append(index, end - start - 4, 8);
    }
    return found;
}

static void append_options(GByteArray *tail, const GByteArray *buffer)
{
    enum {
        OPTION_HEADER_BYTES = 6
    };
    append(tail, SECTION_OPTIONS, 8); // with no flags and no description
    append(tail, 2 * OPTION_HEADER_BYTES + buffer->len + 8, 8);
    append(tail, OPTION_BUFFER, 2);
    append(tail, buffer->len, 4);
    g_byte_array_append(tail, buffer->data, buffer->len);
    append(tail, OPTION_DONE, 2);
    append(tail, 8, 4);
    append(tail, 0, 8);
}

// The index comes after the data, so it has to be made anew, in TAIL. Only compressed data shows
// where one CPU's ends and the next one's starts.
static bool mend_v7(Walk *walk, GByteArray *tail)
{
    g_autoptr(GArray) cpus = g_array_new(false, false, sizeof(int32_t));
    Options options = { .cpus = cpus };
    skip_text(walk); // the compression, and its version
    skip_text(walk);
    if (follow_options(walk, &options))
        return true;
    uint64_t section = walk->at;
    bool is_data = options.link && number(walk, 2) == SECTION_FLYRECORD &&
                   number(walk, 2) & SECTION_IS_COMPRESSED;
    skip(walk, SECTION_HEADER_BYTES - 4);
    g_autoptr(GByteArray) index = g_byte_array_new();
    uint32_t found = is_data ? index_cpus(walk, cpus, index) : 0;
    walk->lacks_data = walk->is_cut;
    walk->is_cut = true;

    g_autoptr(GByteArray) buffer = g_byte_array_new();
    append(buffer, section, 8);
    append(buffer, 0, 1); // the top buffer's name is empty
    g_byte_array_append(buffer, (const uint8_t *)walk->clock, strlen(walk->clock) + 1);
    append(buffer, walk->page_size, 4);
    append(buffer, found, 4);
    g_byte_array_append(buffer, index->data, index->len);
    append_options(tail, buffer);
    patch(walk, options.link, trace_input_size(walk->input), 8);
    return found;
}

static bool write_copy(const Walk *walk, const GByteArray *tail, GError **error)
{
    if (!trace_input_spool(walk->input, error))
        return false;
    int fd = trace_input_fd(walk->input);
    bool is_written = pwrite(fd, tail->data, tail->len, (off_t)trace_input_size(walk->input)) ==
                      (ssize_t)tail->len;
    for (unsigned i = 0; is_written && i < walk->patches->len; i++) {
        const Patch *change = &g_array_index(walk->patches, Patch, i);
        is_written = pwrite(fd, &change->value, change->size, (off_t)change->offset) > 0;
    }
    if (!is_written)
        g_set_error(error, IMPORT_ERROR, 0, "it is truncated, and %s has no room for a mended copy",
                    g_get_tmp_dir());
    return is_written;
}

static bool check_clock(const char *clock, GError **error)
{
    static const char *const counters[] = { "counter", "uptime", "x86-tsc", "ppc-tb", NULL };
    if (!g_strv_contains(counters, clock))
        return true;
    g_set_error(error, IMPORT_ERROR, 0,
                "it is timed by the counter clock `%s`, whose ticks are not seconds" HINT
                "record it again, with `-C mono`",
                clock);
    return false;
}

bool trace_dat_prepare(TraceInput *input, TraceSink *sink, GError **error)
{
    g_autoptr(GArray) patches = g_array_new(false, false, sizeof(Patch));
    g_autoptr(GByteArray) tail = g_byte_array_sized_new(1);
    Walk walk = { input, .clock = "local", .patches = patches };
    skip(&walk, strlen("\x17\x08\x44tracing"));
    uint64_t version = number(&walk, 2);
    bool is_big_endian = number(&walk, 1);
    skip(&walk, 1); // the size of a long
    walk.page_size = number(&walk, 4) ?: 1;
    if (is_big_endian)
        return true;
    bool has_data = version == '6' ? mend_v6(&walk) : version == '7' && mend_v7(&walk, tail);
    if (!check_clock(walk.clock, error))
        return false;
    if (!walk.is_cut)
        return true;
    if (!has_data) {
        g_set_error(error, IMPORT_ERROR, 0,
                    "it is trace.dat, but truncated at byte %" PRIu64 ", before any event that can "
                    "be found without its index" HINT "copy the whole file, in binary mode",
                    trace_input_size(input));
        return false;
    }
    if (walk.lacks_data)
        sink->narrow(sink, TRACE_SCOPE_CUT);
    trace_warn(sink, "the file is truncated%s",
               walk.lacks_data
                   ? ": it stores one CPU after another, so the last CPUs are missing or end early"
                   : " after its events");
    return write_copy(&walk, tail, error);
}
