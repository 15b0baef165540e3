#include "host/import/named_frames.h"

#include "host/resolve/frame_rows.h"

// Its texts are interned, so their addresses stand for them.
typedef struct {
    uint64_t address;
    const char *function;
    const char *path;
    const char *space;
} FrameKey;

struct NamedFrames {
    Writer *writer;
    GHashTable *rows;    // by FrameKey
    GHashTable *modules; // their rows, by path
};

static guint hash_key(const void *data)
{
    const FrameKey *key = data;
    return (guint)(key->address * 31 + (uintptr_t)key->function);
}

static gboolean is_same_key(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(FrameKey)) == 0;
}

NamedFrames *named_frames_new(Writer *writer)
{
    NamedFrames *frames = g_new(NamedFrames, 1);
    *frames = (NamedFrames){ writer, g_hash_table_new_full(hash_key, is_same_key, g_free, NULL),
                             g_hash_table_new(NULL, NULL) };
    return frames;
}

void named_frames_free(NamedFrames *frames)
{
    g_hash_table_unref(frames->rows);
    g_hash_table_unref(frames->modules);
    g_free(frames);
}

// Names a module as a live recording would.
static RowId add_module(Writer *writer, const TraceFrame *frame)
{
    if (frame->is_kernel) {
        g_autofree char *module = trace_kernel_module_name(frame->path);
        g_autofree char *name = g_strdup_printf("[%s]", module ?: "kernel");
        return module_row_add(writer, &(ModuleRow){ .name = name });
    }
    bool is_jit = g_pattern_match_simple("/tmp/perf-*.map", frame->path);
    return module_row_add(writer,
                          &(ModuleRow){ .name = is_jit ? "[jit]" : NULL, .path = frame->path });
}

static RowId get_module(NamedFrames *frames, const TraceFrame *frame)
{
    RowId row = GPOINTER_TO_SIZE(g_hash_table_lookup(frames->modules, frame->path));
    if (row || !frame->path)
        return row;
    row = add_module(frames->writer, frame);
    g_hash_table_insert(frames->modules, (void *)frame->path, GSIZE_TO_POINTER(row));
    return row;
}

RowId named_frames_get(NamedFrames *frames, const TraceFrame *frame, const char *space)
{
    FrameKey key = { frame->address, frame->function, frame->path, space };
    RowId row = GPOINTER_TO_SIZE(g_hash_table_lookup(frames->rows, &key));
    if (row)
        return row;
    RowId module = get_module(frames, frame);
    row = writer_new_id(frames->writer);
    writer_put(frames->writer, "frame", field_id("id", row), field_text("space", space),
               field_bits("address", frame->address));
    frame_row_name(frames->writer, &(FrameName){ row, module, UNKNOWN, frame->function });
    if (!frame->function)
        writer_count(frames->writer, UNNAMED_ADDRESSES, 1);
    g_hash_table_insert(frames->rows, g_memdup2(&key, sizeof key), GSIZE_TO_POINTER(row));
    return row;
}
