#include "host/resolve/host_symbolize.h"

#include "host/resolve/frame_rows.h"
#include "symbols/symbolizer.h"

#include "host/resolve/host_files.h"
#include <unistd.h>

typedef struct {
    Recording *recording;
    char *const *debug_dirs;
    Root *root;
    Symbolizer *symbolizer;
    GArray *frames; // of FrameName: the unnamed ones of one program
    GArray *offsets;
    int64_t named;
} Job;

static char **list_places(const Job *job, const char *path, const char *build_id)
{
    GPtrArray *places = g_ptr_array_new();
    g_autofree char *name = g_path_get_basename(path);
    g_ptr_array_add(places, g_strdup(path));
    for (char *const *each = job->debug_dirs; each && *each; each++) {
        g_autofree char *folder = g_canonicalize_filename(*each, NULL);
        g_ptr_array_add(places,
                        g_strdup_printf("%s/.build-id/%.2s/%s", folder, build_id, build_id + 2));
        g_ptr_array_add(places, g_build_filename(folder, name, NULL));
    }
    g_ptr_array_add(places, NULL);
    return (char **)g_ptr_array_free(places, false);
}

static bool find_frames(Job *job, const char *build_id, GError **error)
{
    g_autoptr(sqlite3_stmt) row =
        recording_query(job->recording,
                        "SELECT frame.id, module.id, file_offset FROM frame JOIN module ON "
                        "module.id = frame.module "
                        "WHERE build_id = :build_id AND space = 'host-user' AND function IS NULL "
                        "AND file_offset >= 0",
                        FIELDS(field_text("build_id", build_id)), error);
    g_array_set_size(job->frames, 0);
    g_array_set_size(job->offsets, 0);
    while (row && recording_next(job->recording, row, error)) {
        FrameName frame = { sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1),
                            sqlite3_column_int64(row, 2) };
        g_array_append_val(job->frames, frame);
        g_array_append_val(job->offsets, frame.file_offset);
    }
    return !*error;
}

// Closes the file. Returns whether it was the program.
static bool name_from(Job *job, const ElfFile *file, GError **error)
{
    if (file->fd < 0)
        return false;
    g_autoptr(ElfNames) names = NULL;
    if (find_frames(job, file->build_id, error) && job->frames->len)
        names = symbolizer_name(job->symbolizer, file, (uint64_t *)job->offsets->data,
                                job->offsets->len, NULL);
    close(file->fd);
    for (guint i = 0; names && i < job->frames->len && !*error; i++) {
        FrameName *frame = &g_array_index(job->frames, FrameName, i);
        char **functions = names->functions->pdata[i];
        frame->function = functions[0];
        frame->inlined = functions + 1;
        if (frame->function && frame_row_change(job->recording, frame, error))
            job->named++;
    }
    return names;
}

// One copy may be stripped and another not, so all are tried.
static void name_program(Job *job, const char *path, const char *build_id, GError **error)
{
    g_auto(GStrv) places = list_places(job, path, build_id);
    bool is_found = false;
    for (char **place = places; *place && !*error; place++) {
        ElfFile file = { open_in_root(*place, job->root), *place, build_id, open_in_root,
                         job->root };
        is_found |= name_from(job, &file, error);
    }
    if (is_found || *error)
        return;
    ElfFile file = { -1, path, build_id, open_in_root, job->root };
    file.fd = symbolizer_find(job->symbolizer, &file, true);
    name_from(job, &file, error);
}

int64_t host_symbolize(Recording *recording, char *const *debug_dirs, GError **error)
{
    g_autoptr(sqlite3_stmt) row = recording_query(
        recording,
        "SELECT DISTINCT path, build_id FROM module WHERE path LIKE '/%' AND build_id GLOB "
        "'[0-9a-f][0-9a-f]*' "
        "AND id IN (SELECT module FROM frame WHERE space = 'host-user' AND function IS NULL)",
        NULL, 0, error);
    g_autoptr(Root) root = row ? root_new("/", error) : NULL;
    if (!root)
        return -1;
    g_autoptr(Symbolizer) symbolizer = symbolizer_new(debug_dirs);
    g_autoptr(GArray) frames = g_array_new(false, false, sizeof(FrameName));
    g_autoptr(GArray) offsets = g_array_new(false, false, sizeof(Figure));
    Job job = { recording, debug_dirs, root, symbolizer, frames, offsets };

    GError *fault = NULL;
    while (!fault && recording_next(recording, row, &fault))
        name_program(&job, (const char *)sqlite3_column_text(row, 0),
                     (const char *)sqlite3_column_text(row, 1), &fault);
    if (fault)
        g_propagate_error(error, fault);
    return fault ? -1 : job.named;
}
