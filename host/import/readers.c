#include "host/import/readers.h"

#include <sys/stat.h>

typedef bool ReadFunc(TraceInput *input, TraceSink *sink, GError **error);

typedef struct {
    size_t offset;
    const char *magic;
    const char *name;
    ReadFunc *read;
    const char *hint;
    bool (*has_header)(Bytes head);
} FileKind;

static bool refuse_recording(TraceInput *input, G_GNUC_UNUSED TraceSink *sink, GError **error)
{
    g_set_error(error, IMPORT_ERROR, IMPORT_ERROR_FAILED, "%s",
                trace_input_size(input)
                    ? "it is an SQLite database" HINT
                      "a virtprof recording needs no import: give its name to `virtprof report`"
                    : "a recording cannot be read from a pipe" HINT "save it to a file first");
    return false;
}

static const FileKind kinds[] = {
    { 0, PERF_MAGIC, "a perf.data file", perf_file_read, .has_header = perf_file_has_header },
    { 0, "\x17\x08\x44tracing", "a trace.dat file", trace_dat_read,
      .has_header = trace_dat_has_header },
    { 0, "2ELIFREP", "a perf.data file from a big-endian machine", NULL,
      "convert it to text there, with `perf script`, and import that" },
    { 0, "PERFFILE", "a perf.data file from before Linux 3.3", NULL,
      "convert it to text with `perf script`, and import that" },
    { 0, "SQLite format 3", "an SQLite database", refuse_recording },
    { 0, "\177ELF", "an ELF file" },
    { 0, "PK\3\4", "a zip archive", NULL, "unpack it first" },
    { 257, "ustar", "a tar archive", NULL, "unpack it first" },
    { 0, "BZh", "compressed with bzip2", NULL, "unpack it first" },
    { 0, "7z\xbc\xaf", "a 7-Zip archive", NULL, "unpack it first" },
    { 0, "%PDF", "a PDF document" },
    { 0, "\x89PNG", "a PNG image" },
    { 0, "\xff\xd8\xff", "a JPEG image" },
    { 0, "{\\rtf", "a rich-text document", NULL, "save it as plain text" },
    { 0, "\xd4\xc3\xb2\xa1", "a packet capture" },
    { 0, "\xc1\x1f\xfc\xc1", "a CTF (LTTng) trace" },
};

static const FileKind *find_kind(Bytes head)
{
    for (const FileKind *kind = kinds; kind < kinds + G_N_ELEMENTS(kinds); kind++) {
        size_t length = strlen(kind->magic);
        if (head.left >= kind->offset + length &&
            memcmp(head.at + kind->offset, kind->magic, length) == 0)
            return kind;
    }
    return NULL;
}

// This comes before any copy of the input is made, since it may have no end.
static bool check_header(const FileKind *kind, Bytes head, GError **error)
{
    if (!kind->has_header || kind->has_header(head))
        return true;
    g_set_error(error, IMPORT_ERROR, 0,
                "it starts like %s, but its header is truncated or damaged" HINT
                "copy it again, in binary mode",
                kind->name);
    return false;
}

static bool read_kind(const FileKind *kind, TraceInput *input, TraceSink *sink, GError **error)
{
    if (!kind->read) {
        g_set_error(error, IMPORT_ERROR, IMPORT_ERROR_FOREIGN, "it is %s" HINT "%s", kind->name,
                    kind->hint ?: KINDS_WE_READ);
        return false;
    }
    if (!byte_stream_is_compressed(trace_input_stream(input)))
        return kind->read(input, sink, error);
    if (kind->read != refuse_recording)
        return trace_input_spool(input, error) && kind->read(input, sink, error);
    g_set_error(error, IMPORT_ERROR, 0, "it is %s, compressed" HINT "unpack it first", kind->name);
    return false;
}

bool trace_read(TraceInput *input, TraceSink *sink, GError **error)
{
    enum {
        HEAD_BYTES = 512
    };
    struct stat status;
    if (fstat(trace_input_fd(input), &status) == 0 && S_ISDIR(status.st_mode))
        return perf_folder_read(input, sink, error);
    Bytes head = trace_input_peek(input, HEAD_BYTES);
    if (!trace_input_check(input, error))
        return false;
    if (!head.left && !byte_stream_is_compressed(trace_input_stream(input))) {
        g_set_error(error, IMPORT_ERROR, IMPORT_ERROR_FOREIGN, "it is empty" HINT KINDS_WE_READ);
        return false;
    }
    const FileKind *kind = find_kind(head);
    return kind ? check_header(kind, head, error) && read_kind(kind, input, sink, error)
                : ftrace_text_read(input, sink, error);
}
