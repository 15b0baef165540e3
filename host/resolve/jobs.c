#include "host/resolve/jobs.h"

#include <sys/resource.h>

enum {
    MAX_HELD_DESCRIPTORS = 8192
};

void frame_job_free(FrameJob *job)
{
    if (!job)
        return;
    g_clear_pointer(&job->space, address_space_unref);
    g_clear_pointer(&job->modules, kernel_modules_unref);
    region_clear(&job->region);
    g_free(job);
}

UnwindJob *unwind_job_new(AddressSpace *space, UserState state)
{
    size_t chain_bytes = state.chain.depth * sizeof *state.chain.addresses;
    UnwindJob *job = g_atomic_rc_box_alloc(sizeof *job + chain_bytes);
    *job = (UnwindJob){ address_space_ref(space), regions_ref(space->recorded),
                        space->is_recorded_whole, state };
    if (chain_bytes)
        job->state.chain.addresses = memcpy(job + 1, state.chain.addresses, chain_bytes);
    return job;
}

static void clear_unwind_job(void *data)
{
    UnwindJob *job = data;
    address_space_unref(job->space);
    regions_unref(job->recorded);
    g_free((void *)job->state.stack);
    g_free(job->result.frames);
    g_clear_pointer(&job->jit_frames, g_hash_table_unref);
}

void unwind_job_unref(UnwindJob *job)
{
    g_atomic_rc_box_release_full(job, clear_unwind_job);
}

Naming *naming_new(Writer *writer, char *const *debug_dirs, bool is_offline)
{
    Naming *naming = g_atomic_rc_box_new0(Naming);
    naming->debug_dirs = g_strdupv((char **)debug_dirs);
    naming->is_offline = is_offline;
    g_rw_lock_init(&naming->lock);
    naming->writer = writer;
    g_mutex_init(&naming->programs_lock);
    naming->recorded_programs = g_hash_table_new(NULL, NULL);
    naming->build_ids = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    naming->missing_files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    return naming;
}

static void clear_naming(void *data)
{
    Naming *naming = data;
    g_strfreev(naming->debug_dirs);
    g_rw_lock_clear(&naming->lock);
    g_mutex_clear(&naming->programs_lock);
    g_hash_table_unref(naming->recorded_programs);
    g_hash_table_unref(naming->build_ids);
    g_free(naming->kernel_build_id);
    g_free(naming->kernel_symbol);
    regions_unref(naming->traced_modules);
    g_hash_table_unref(naming->missing_files);
}

void naming_unref(Naming *naming)
{
    g_atomic_rc_box_release_full(naming, clear_naming);
}

void naming_count_spare_descriptors(Naming *naming)
{
    struct rlimit files = { 0 };
    getrlimit(RLIMIT_NOFILE, &files);
    g_autoptr(GDir) open = g_dir_open("/proc/self/fd", 0, NULL);
    rlim_t unused = open ? files.rlim_cur : 0;
    while (unused && g_dir_read_name(open))
        unused--;
    naming->spare_descriptors = (int)MIN(unused / 4, MAX_HELD_DESCRIPTORS);
}

Writer *naming_borrow_writer(Naming *naming)
{
    g_rw_lock_reader_lock(&naming->lock);
    if (naming->writer)
        return naming->writer;
    g_rw_lock_reader_unlock(&naming->lock);
    return NULL;
}

void naming_return_writer(Naming *naming)
{
    g_rw_lock_reader_unlock(&naming->lock);
}

void naming_take_writer(Naming *naming)
{
    g_rw_lock_writer_lock(&naming->lock);
    naming->writer = NULL;
    g_rw_lock_writer_unlock(&naming->lock);
}

void naming_warn(Naming *naming, RowId tenant, const GError *error)
{
    Writer *writer = naming_borrow_writer(naming);
    if (!writer)
        return;
    writer_warn_onward(writer, tenant, "no names from %s", error->message);
    naming_return_writer(naming);
}

void naming_miss_file(Naming *naming, const char *path, const char *build_id)
{
    g_rw_lock_writer_lock(&naming->lock);
    if (naming->writer)
        g_hash_table_insert(naming->missing_files, g_strdup(path), g_strdup(build_id));
    g_rw_lock_writer_unlock(&naming->lock);
}
