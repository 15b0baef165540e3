#include "host/import/perf_script_sample.h"

#include "host/import/line_scan.h"

enum {
    // perf prints numbers in columns of these widths, with a space before each.
    PERIOD_COLUMNS = 10,
    ADDRESS_COLUMNS = 16,
    MAX_NAME_BYTES = 1024,
};

#define HEX_DIGITS "0123456789abcdef"
#define UNKNOWN_NAME "[unknown]"

static const char *intern(GStringChunk *names, const char *start, const char *end)
{
    char text[MAX_NAME_BYTES + 1];
    *(char *)mempcpy(text, start, MIN(end - start, MAX_NAME_BYTES)) = '\0';
    return *text && !g_str_equal(text, UNKNOWN_NAME) ? g_string_chunk_insert_const(names, text)
                                                     : NULL;
}

static bool is_address(const char *at)
{
    size_t length = strspn(at, HEX_DIGITS);
    return length && length <= ADDRESS_COLUMNS && (!at[length] || is_space(at[length]));
}

static bool is_event(const char *at)
{
    size_t length = word_length(at);
    return length > 1 && at[length - 1] == ':';
}

// A tracepoint has a colon after its system, where any other event has one only before modifiers.
static bool is_tracepoint(const char *event)
{
    const char *second = event + strcspn(event, ":/");
    if (*second++ != ':')
        return false;
    return strspn(second, "ukhIGHpPSDWebRX") < strcspn(second, ": \t");
}

static void take_period(const char **at, uint64_t *period)
{
    const char *end = *at;
    int64_t number;
    skip_spaces(&end);
    if (!take_number(&end, &number) || (*end && !is_space(*end)))
        return;
    bool is_narrow = end - *at <= 1 + PERIOD_COLUMNS + 1;
    skip_spaces(&end);
    if (is_event(end) || is_narrow) {
        *period = number;
        *at = end;
    }
}

bool script_sample_take_event(GStringChunk *names, const char **at, TraceSample *sample)
{
    *sample = (TraceSample){ 0 };
    take_period(at, &sample->period);
    skip_spaces(at);
    const char *rest = *at;
    if (is_event(*at)) {
        if (is_tracepoint(*at))
            return false;
        skip_word(&rest);
    }
    if (*rest && !is_address(rest))
        return false;
    if (rest > *at) {
        size_t length = word_length(*at);
        sample->event = intern(names, *at, *at + length - 1);
        *at += length;
    }
    return true;
}

// Other fields come before the place, such as the address of the data. They may have a function
// too.
bool script_sample_find_place(GStringChunk *names, const char *rest, TraceFrame *frame)
{
    const char *place = NULL;
    for (const char *at = rest, *column = rest; skip_spaces(&at), *at; column = at) {
        const char *word = at;
        at += word_length(at);
        if (is_address(word) && (!place || at - column > ADDRESS_COLUMNS))
            place = word;
    }
    return place && script_sample_parse_frame(names, place, frame);
}

// Cuts off "+0x1f", which follows a function and, under `-F +dsoff`, a file.
static const char *before_offset(const char *start, const char *end)
{
    const char *offset = g_strrstr_len(start, end - start, "+0x");
    return offset && offset + 3 + strspn(offset + 3, HEX_DIGITS) >= end ? offset : end;
}

// A C++ function has brackets of its own, but none that starts like a path.
static const char *find_file(const char *at)
{
    while ((at = strchr(at, '(')) && !(is_space(at[-1]) && (at[1] == '/' || at[1] == '[')) &&
           !g_str_has_prefix(at, "(inlined)"))
        at++;
    return at;
}

static bool is_kernel_file(const char *path)
{
    g_autofree char *module = g_str_has_prefix(path, "/") ? trace_kernel_module_name(path) : NULL;
    return module || strstr(path, "kernel.kallsyms");
}

bool script_sample_parse_frame(GStringChunk *names, const char *at, TraceFrame *frame)
{
    skip_spaces(&at);
    if (!is_address(at))
        return false;
    *frame = (TraceFrame){ .address = g_ascii_strtoull(at, NULL, 16) };
    skip_word(&at);
    const char *file = find_file(at), *end = file ?: at + strlen(at);
    while (end > at && is_space(end[-1]))
        end--;
    frame->function = intern(names, at, before_offset(at, end));
    const char *file_end = file ? strrchr(file, ')') : NULL;
    frame->has_file = file_end;
    if (file_end && !g_str_has_prefix(file, "(inlined)"))
        frame->path = intern(names, file + 1, before_offset(file, file_end));
    frame->is_kernel = frame->address >> 56 == 0xff || (frame->path && is_kernel_file(frame->path));
    return true;
}
