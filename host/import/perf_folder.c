// Reads the folder that `perf record --threads` makes. Its file `data` is a perf.data with hardly
// any records, and each of perf's threads has put those of its CPUs in a file `data.N`.
#include "host/import/readers.h"

#include <errno.h>

static bool refuse_part(const char *name, GError **error)
{
    g_set_error(error, IMPORT_ERROR, 0, "cannot open its file %s: %s", name, g_strerror(errno));
    return false;
}

static bool open_parts(const TraceInput *folder, GPtrArray *parts, GError **error)
{
    while (parts->len < TRACE_MAX_CPUS) {
        g_autofree char *name = g_strdup_printf("data.%u", parts->len);
        TraceInput *part = trace_input_open_part(folder, name);
        if (!part)
            return errno == ENOENT || refuse_part(name, error);
        g_ptr_array_add(parts, part);
    }
    return true;
}

bool perf_folder_read(TraceInput *input, TraceSink *sink, GError **error)
{
    g_autoptr(TraceInput) main_file = trace_input_open_part(input, "data");
    if (!main_file && errno == EACCES)
        return refuse_part("data", error);
    Bytes head = main_file ? trace_input_peek(main_file, strlen(PERF_MAGIC)) : (Bytes){ 0 };
    const void *magic = bytes_take(&head, strlen(PERF_MAGIC));
    if (!magic || memcmp(magic, PERF_MAGIC, strlen(PERF_MAGIC)) != 0) {
        g_set_error(error, IMPORT_ERROR, IMPORT_ERROR_FOREIGN,
                    "it is a folder, and not one that `perf record --threads` made" HINT
                    "give the name of a file in it");
        return false;
    }
    g_autoptr(GPtrArray) parts = g_ptr_array_new_with_free_func((GDestroyNotify)trace_input_free);
    return open_parts(input, parts, error) && perf_parts_read(main_file, parts, sink, error);
}
