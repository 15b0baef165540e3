#include "host/recording/serve_folder.h"

#include <errno.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    MAX_TRIES = 5
};

// From the finest to the coarsest. What `serve` drops from one kind is in a later one by then, so
// we miss nothing by opening them in this order.
static const struct {
    const char *folder;
    const char *pattern;
} kinds[] = {
    { "", "^live\\.data(\\.\\d+)?$" }, // with a number, a run that was being set aside
    { "", "^previous(-.*)?\\.data$" },
    { SAVED_FOLDER, "^\\d{8}T\\d{6}Z-.*\\.data$" },
    { HISTORY_FOLDER, "^\\d{8}T\\d{6}Z-\\d+s\\.data$" },
};

typedef struct {
    GPtrArray *files; // the coarsest first
    GPtrArray *faults;
    bool has_changed; // a file has gone since it was listed
} Opening;

static void open_file(Opening *opening, const char *path)
{
    GError *fault = NULL;
    Recording *recording = recording_open(path, &fault);
    if (recording)
        g_ptr_array_insert(opening->files, 0, recording);
    else
        g_ptr_array_add(opening->faults, fault);
    opening->has_changed |= !recording && access(path, F_OK) < 0 && errno == ENOENT;
}

static void open_kind(Opening *opening, const char *folder, const char *pattern)
{
    g_autoptr(GError) fault = NULL;
    g_autoptr(GDir) listing = g_dir_open(folder, 0, &fault);
    if (!listing && fault->code != G_FILE_ERROR_NOENT)
        g_ptr_array_add(opening->faults,
                        g_error_new(RECORDING_ERROR, RECORDING_ERROR_FAILED,
                                    "cannot list %s: %s" HINT
                                    "what serve keeps is for its own user alone: use sudo",
                                    folder, g_strerror(errno)));
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    for (const char *name; listing && (name = g_dir_read_name(listing));)
        if (g_regex_match_simple(pattern, name, G_REGEX_RAW, 0))
            g_ptr_array_add(paths, g_build_filename(folder, name, NULL));
    for (unsigned i = 0; i < paths->len; i++)
        open_file(opening, paths->pdata[i]);
}

// Each file takes two descriptors.
static void raise_file_limit(void)
{
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
}

Recording *serve_folder_open(const char *folder, GError **error)
{
    g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func((GDestroyNotify)recording_free);
    g_autoptr(GPtrArray) faults = g_ptr_array_new_with_free_func((GDestroyNotify)g_error_free);
    raise_file_limit();
    Opening opening = { files, faults, .has_changed = true };
    for (int tries = 0; opening.has_changed && tries < MAX_TRIES; tries++) {
        g_ptr_array_set_size(files, 0);
        g_ptr_array_set_size(faults, 0);
        opening.has_changed = false;
        for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
            g_autofree char *path = g_build_filename(folder, kinds[i].folder, NULL);
            open_kind(&opening, path, kinds[i].pattern);
        }
    }
    if (files->len > 0)
        return recording_join(folder, g_steal_pointer(&files), faults, error);
    if (faults->len > 0)
        g_propagate_error(error, g_ptr_array_steal_index(faults, 0));
    else
        g_set_error(error, RECORDING_ERROR, RECORDING_ERROR_FAILED,
                    "%s is a folder, not a virtprof recording" HINT
                    "name a file, or the folder of 'virtprof serve --dir'",
                    folder);
    return NULL;
}
