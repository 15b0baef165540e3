#include "host/resolve/unwinding.h"

#include "host/resolve/interpreter_search.h"
#include "symbols/error.h"

#include <unistd.h>

enum {
    RETRY_MS = 50, // for a file that was out of reach
    RECENT_FILES = 61,
};

// A run's jobs keep their spaces and backings alive, so it can know them by their addresses.
typedef struct {
    const AddressSpace *space;
    const Backing *backing;
    CodeFile *file;
} RecentFile;

typedef struct {
    CodeFiles *files;
    const Batch *batch;
    unsigned failures;
    unsigned max_failures;
    RecentFile recent[RECENT_FILES];
} Run;

// The process of one job.
typedef struct {
    Run *run;
    const UnwindJob *job;
    Regions *listed;
} Process;

static const Region *find_listed(Process *process, uint64_t address)
{
    const UnwindJob *job = process->job;
    if (!process->listed && !job->is_recorded_whole && !process->run->batch->naming->is_offline)
        process->listed = address_space_list(job->space, job->state.registers[USER_IP]).regions;
    return regions_find(process->listed, address);
}

static int open_file(const Process *process, CodeFile *file, const Region *region)
{
    const Run *run = process->run;
    if (run->failures >= run->max_failures)
        return -1;
    return run->batch->naming->is_offline
               ? code_files_open_traced(run->files, file, run->batch->symbolizer)
               : code_files_open(run->files, file, process->job->space, region);
}

// No device has the number of a made-up identity.
static FileIdentity find_identity(const CodeFile *file, int fd)
{
    static atomic_uint_fast64_t serial;
    if (file->kind == CODE_IN_VDSO)
        return (FileIdentity){ .device = UINT64_MAX };
    return file_is_local(fd) ? file_identity_of(fd) : (FileIdentity){ UINT64_MAX, ++serial };
}

static void identify(const Process *process, CodeFile *file, const Region *region)
{
    if (file->key || file->kind == CODE_FROM_JIT || g_get_monotonic_time() < file->retry_us)
        return;
    int fd = open_file(process, file, region);
    if (fd < 0) {
        file->retry_us = g_get_monotonic_time() + RETRY_MS * G_TIME_SPAN_MILLISECOND;
        return;
    }
    FileIdentity identity = file->identity = find_identity(file, fd);
    process->run->failures += !interpreter_search_file(process->run->batch, file, fd);
    close(fd);
    uint64_t parts[] = { identity.device, identity.inode, (uint64_t)identity.changed_ns,
                         g_str_hash(file->backing->path) };
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
        file->key = (file->key ^ file->key >> 32 ^ parts[i]) * UINT64_C(0x9e3779b97f4a7c15);
}

static CodeFile *find_file(const Process *process, const Region *region)
{
    AddressSpace *space = process->job->space;
    RecentFile *recent = &process->run->recent[(uintptr_t)region->backing % RECENT_FILES];
    if (recent->space != space || recent->backing != region->backing) {
        *recent = (RecentFile){ space, region->backing,
                                code_files_get(process->run->files, space, region) };
        identify(process, recent->file, region);
    }
    return recent->file;
}

// A listing may yet turn out to be of another program, so only a record vouches for a file's key.
static bool find_mapping(void *data, uint64_t address, CodeMapping *mapping)
{
    Process *process = data;
    const Region *recorded = regions_find(process->job->recorded, address);
    const Region *region = recorded ?: find_listed(process, address);
    if (!region)
        return false;
    CodeFile *file = find_file(process, region);
    if (file->interpreter)
        interpreter_report(process->run->batch->naming, process->job, file, region);
    *mapping = (CodeMapping){ region->start,  region->end, region->file_offset,
                              file->identity, file,        recorded ? file->key : 0 };
    return true;
}

static int open_mapping(void *process, const CodeMapping *mapping,
                        G_GNUC_UNUSED const uint64_t *offsets, G_GNUC_UNUSED size_t count)
{
    CodeFile *file = mapping->file;
    return open_file(
        process, file,
        &(Region){ mapping->start, mapping->end, mapping->file_offset, file->backing });
}

// Naming the file's frames will say what is wrong with it, if more than its tables are.
static void refuse_mapping(void *process, const CodeMapping *mapping, const GError *error)
{
    ((CodeFile *)mapping->file)->identity = (FileIdentity){ 0 };
    ((Process *)process)->run->failures += error->code != SYMBOLS_ERROR_FOREIGN;
}

unsigned unwinding_run(CodeFiles *files, const Batch *batch, unsigned max_failures)
{
    static const CodeFinder finder = { find_mapping, open_mapping, refuse_mapping };
    Run run = { files, batch, .max_failures = max_failures };
    unsigned count = batch->unwinds->len;
    UnwindJob **jobs = (UnwindJob **)batch->unwinds->pdata;
    g_autofree Process *processes = g_new(Process, count);
    g_autofree UnwindTask *tasks = g_new(UnwindTask, count);
    for (unsigned i = 0; i < count; i++) {
        processes[i] = (Process){ &run, jobs[i] };
        tasks[i] = (UnwindTask){ &jobs[i]->state, &processes[i] };
    }
    unwinder_run(symbolizer_unwinder(batch->symbolizer), &finder, tasks, count);
    for (unsigned i = 0; i < count; i++) {
        regions_unref(processes[i].listed);
        jobs[i]->result = tasks[i].result;
        jobs[i]->is_done = true;
    }
    return run.failures;
}
