#include "host/resolve/user_symbols.h"

#include "host/resolve/code_files.h"
#include "host/resolve/frame_rows.h"
#include "host/resolve/host_files.h"
#include "host/resolve/unwinding.h"
#include "symbols/debuginfod.h"

#include <unistd.h>

enum {
    MAX_REFUSALS = 8,
    MAX_WARNINGS = 20, // in an epoch, for all tenants together
};

struct UserSymbols {
    Naming *naming;
    RowId tenant;
    CodeFiles *files;
    unsigned refusals; // files that broke a limit; with too many, no more are read
};

UserSymbols *user_symbols_new(Naming *naming, RowId tenant)
{
    UserSymbols *names = g_new(UserSymbols, 1);
    *names = (UserSymbols){ naming, tenant, code_files_new(naming) };
    return names;
}

void user_symbols_free(UserSymbols *names)
{
    code_files_free(names->files);
    g_free(names);
}

static bool locate(const UserSymbols *names, FrameJob *job)
{
    if (job->region.backing || names->naming->is_offline)
        return job->region.backing;
    job->listing = address_space_list(job->space, job->address);
    g_autoptr(Regions) regions = g_steal_pointer(&job->listing.regions);
    const Region *region = regions_find(regions, job->address);
    if (region)
        job->region = region_copy(region);
    return region;
}

static uint64_t offset_of(const FrameJob *job)
{
    return job->address - job->region.start + job->region.file_offset;
}

static void note_failure(UserSymbols *names, CodeFile *file, const GError *error)
{
    file->is_refused = true;
    // Code in a file that is not ELF, as under Wine, is no fault.
    if (error->code == SYMBOLS_ERROR_FOREIGN)
        return;
    names->refusals += error->code != SYMBOLS_ERROR_MISMATCH;
    if (names->naming->is_offline && error->code == SYMBOLS_ERROR_MISMATCH)
        naming_miss_file(names->naming, file->backing->path,
                         code_files_traced_build_id(names->files, file));
    else if (names->naming->warnings++ < MAX_WARNINGS)
        naming_warn(names->naming, names->tenant, error);
}

// Any of the processes may still have the file within reach.
static int open_live(UserSymbols *names, CodeFile *file, const GPtrArray *jobs)
{
    enum {
        MAX_TRIES = 8
    };
    const AddressSpace *tried = NULL;
    int fd = -1;
    for (unsigned i = jobs->len, tries = 0; fd < 0 && i > 0 && tries < MAX_TRIES; i--) {
        const FrameJob *job = jobs->pdata[i - 1];
        if (job->space == tried)
            continue;
        tried = job->space;
        tries++;
        fd = code_files_open(names->files, file, job->space, &job->region);
    }
    return fd;
}

static ElfNames *name_from_elf(UserSymbols *names, const Batch *batch, CodeFile *file,
                               const GPtrArray *jobs, GError **error)
{
    bool is_offline = names->naming->is_offline;
    const FrameJob *last = jobs->pdata[jobs->len - 1];
    g_autoptr(Root) root = is_offline ? root_new("/", NULL) : root_of_space(last->space);
    ElfFile elf = { -1, file->backing->path, code_files_traced_build_id(names->files, file),
                    open_in_root, root ?: code_files_last_root(names->files) };
    elf.fd = is_offline ? code_files_open_traced(names->files, file, batch->symbolizer)
                        : open_live(names, file, jobs);
    if (elf.fd < 0 && is_offline)
        naming_miss_file(names->naming, elf.path, elf.build_id);
    if (elf.fd < 0)
        return NULL;

    g_autofree uint64_t *offsets = g_new(uint64_t, jobs->len);
    for (unsigned i = 0; i < jobs->len; i++)
        offsets[i] = offset_of(jobs->pdata[i]);
    ElfNames *found = symbolizer_name(batch->symbolizer, &elf, offsets, jobs->len, error);
    close(elf.fd);
    return found;
}

// The first reading is taken at once, so that the one for naming shows what was replaced meanwhile.
static void begin_jit_map(UserSymbols *names, CodeFile *file)
{
    int fd = open_live(names, file, file->frames);
    if (fd < 0)
        return;
    file->jit_map = jit_map_new();
    file->space->has_jit_map = true;
    g_autoptr(GError) error = NULL;
    if (!jit_map_update(file->jit_map, fd, file->jit_path, &error))
        note_failure(names, file, error);
    close(fd);
}

static ElfNames *name_from_jit_map(UserSymbols *names, CodeFile *file, const GPtrArray *jobs,
                                   GError **error)
{
    int fd = names->naming->is_offline ? -1 : open_live(names, file, jobs);
    if (fd < 0)
        return NULL;
    file->jit_map = file->jit_map ?: jit_map_new();
    ElfNames *found = NULL;
    if (jit_map_update(file->jit_map, fd, file->jit_path, error)) {
        file->space->has_jit_map = true;
        found = g_new0(ElfNames, 1);
        found->functions = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);
    }
    for (unsigned i = 0; found && i < jobs->len; i++) {
        char **functions = g_new0(char *, 2);
        functions[0] = jit_map_find(file->jit_map, fd, ((FrameJob *)jobs->pdata[i])->address);
        g_ptr_array_add(found->functions, functions);
    }
    close(fd);
    return found;
}

static RowId add_module(const UserSymbols *names, Writer *writer, const CodeFile *file,
                        const ElfNames *found)
{
    ModuleRow module = { .tenant = names->tenant, .name = "[jit]", .path = file->jit_path };
    if (file->kind != CODE_FROM_JIT) {
        module.name = NULL;
        module.path = file->backing->path;
        module.build_id = found ? found->build_id : code_files_traced_build_id(names->files, file);
    }
    return module_row_add(writer, &module);
}

// FOUND is NULL if the file gave no names at all.
static void put_names(const UserSymbols *names, const Batch *batch, CodeFile *file,
                      const GPtrArray *jobs, const ElfNames *found)
{
    Writer *writer = naming_borrow_writer(names->naming);
    if (!writer)
        return;
    if (!file->module || file->epoch != batch->epoch)
        file->module = add_module(names, writer, file, found);
    file->epoch = batch->epoch;

    Figure unnamed = 0;
    for (unsigned i = 0; i < jobs->len; i++) {
        const FrameJob *job = jobs->pdata[i];
        char *const *functions = found ? found->functions->pdata[i] : NULL;
        const char *function = functions ? functions[0] : NULL;
        Figure offset = file->kind == CODE_FROM_JIT ? UNKNOWN : (Figure)offset_of(job);
        uint32_t distance = found && found->distances ? found->distances[i] : 0;
        frame_row_name(writer,
                       &(FrameName){ job->frame, file->module, offset, function,
                                     function ? functions + 1 : NULL, .distance = distance });
        unnamed += !function;
    }
    if (unnamed)
        writer_count(writer, UNNAMED_ADDRESSES, unnamed);
    naming_return_writer(names->naming);
}

static void name_frames(UserSymbols *names, const Batch *batch, CodeFile *file,
                        const GPtrArray *jobs)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(ElfNames) found = NULL;
    if (names->refusals < MAX_REFUSALS)
        found = file->kind == CODE_FROM_JIT ? name_from_jit_map(names, file, jobs, &error)
                                            : name_from_elf(names, batch, file, jobs, &error);
    if (error)
        note_failure(names, file, error);
    put_names(names, batch, file, jobs, found);
}

// Takes the frames whose regions are known to be right, and drops those known to be wrong.
static GPtrArray *take_ready_frames(CodeFile *file, const Batch *batch, Figure *dropped)
{
    GPtrArray *ready = g_ptr_array_new_with_free_func((GDestroyNotify)frame_job_free);
    for (unsigned i = file->frames->len; i-- > 0;) {
        const Listing *listing = &((FrameJob *)file->frames->pdata[i])->listing;
        if (listing->source && listing->read_ns > batch->records_until_ns)
            continue;
        if (!listing->source || listing_is_true(listing)) {
            g_ptr_array_add(ready, g_ptr_array_steal_index_fast(file->frames, i));
        } else {
            g_ptr_array_remove_index_fast(file->frames, i);
            ++*dropped;
        }
    }
    return ready;
}

static void tell_of_lacks(Naming *naming, Figure dropped)
{
    g_autofree char *unfetched = debuginfod_take_warning();
    Writer *writer = dropped || unfetched ? naming_borrow_writer(naming) : NULL;
    if (!writer)
        return;
    if (dropped)
        writer_count(writer, UNNAMED_ADDRESSES, dropped);
    if (unfetched)
        writer_warn(writer, "%s", unfetched);
    naming_return_writer(naming);
}

bool user_symbols_run(UserSymbols *names, const Batch *batch)
{
    Figure dropped = 0;
    for (unsigned i = 0; i < batch->frames->len; i++) {
        FrameJob *job = batch->frames->pdata[i];
        if (locate(names, job))
            g_ptr_array_add(code_files_get(names->files, job->space, &job->region)->frames,
                            g_steal_pointer(&batch->frames->pdata[i]));
        else
            dropped++;
    }
    names->refusals += unwinding_run(names->files, batch, MAX_REFUSALS - names->refusals);

    bool has_more = false;
    const GPtrArray *files = code_files_list(names->files);
    for (unsigned i = 0; i < files->len; i++) {
        CodeFile *file = files->pdata[i];
        if (batch->is_naming_due && file->frames->len) {
            g_autoptr(GPtrArray) ready = take_ready_frames(file, batch, &dropped);
            if (ready->len)
                name_frames(names, batch, file, ready);
        } else if (file->kind == CODE_FROM_JIT && file->hold >= 0 && !file->jit_map &&
                   names->refusals < MAX_REFUSALS) {
            begin_jit_map(names, file);
        }
        has_more |= file->frames->len > 0;
    }
    tell_of_lacks(names->naming, dropped);
    code_files_end_batch(names->files);
    return has_more;
}
