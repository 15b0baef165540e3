#include "host/guests/memory/user_stack.h"

#include "base/hint.h"
#include "host/guests/memory/unwind_file.h"
#include "symbols/symbolizer.h"

enum {
    MAX_REFUSED = 16 // each may have cost the unwinder its child
};

struct UserUnwinder {
    Symbolizer *symbolizer;
    UnwindFiles *files;
};

typedef struct {
    UnwindFiles *files;
    GuestCode *code;
    const GuestWalk *walk;
    UserState state;
} Process;

UserUnwinder *user_unwinder_new(void)
{
    return g_memdup2(&(UserUnwinder){ symbolizer_new(NULL), unwind_files_new() },
                     sizeof(UserUnwinder));
}

void user_unwinder_free(UserUnwinder *unwinder)
{
    symbolizer_free(unwinder->symbolizer);
    unwind_files_free(unwinder->files);
    g_free(unwinder);
}

static bool find_region(const Process *process, uint64_t address, GuestRegion *region)
{
    const GuestCode *code = process->code;
    return guest_mappings_find(code->mappings, code->mappings_reader, process->walk, address,
                               region);
}

static bool is_worth_reading(GuestCode *code, const GuestRegion *region)
{
    return region->cached_pages && code->refused.length < MAX_REFUSED &&
           !g_queue_find(&code->refused, GSIZE_TO_POINTER(region->inode));
}

// It is no host file's, nor another guest's. It changes whenever the guest has read in a good deal
// more of the file, since rules that were missing may then be there.
static FileIdentity make_identity(GuestCode *code, const GuestRegion *region)
{
    if (!is_worth_reading(code, region))
        return (FileIdentity){ 0 };
    GuestStamp stamp = region->place.stamp;
    uint64_t pages = region->cached_pages, roughly = pages & ~0ULL << g_bit_storage(pages >> 3);
    return (FileIdentity){ 1ULL << 63 | code->serial, region->inode, stamp.size,
                           stamp.mtime_s ^ (int64_t)(roughly << 32) };
}

static bool find_code(void *data, uint64_t address, CodeMapping *mapping)
{
    const Process *process = data;
    GuestRegion region;
    if (!find_region(process, address, &region))
        return false;
    *mapping = (CodeMapping){ region.start, region.end, region.place.file_offset,
                              .identity = make_identity(process->code, &region) };
    return true;
}

static int open_code(void *data, const CodeMapping *mapping, const uint64_t *offsets, size_t count)
{
    const Process *process = data;
    GuestRegion region;
    return find_region(process, mapping->start, &region) && is_worth_reading(process->code, &region)
               ? unwind_files_open(process->files, process->code->pages_reader, &mapping->identity,
                                   &region, offsets, count)
               : -1;
}

static void refuse_code(void *data, const CodeMapping *mapping, const GError *error)
{
    GuestCode *code = ((const Process *)data)->code;
    g_queue_push_tail(&code->refused, GSIZE_TO_POINTER(mapping->identity.inode));
    if (code->refused.length == MAX_REFUSED && !code->fault)
        g_set_error(&code->fault, GUEST_MEMORY_ERROR, 0,
                    "the unwind tables of %d of its files could not be read (of the last: %s)" HINT
                    "its programs have only frame pointers until the next try, in a minute",
                    MAX_REFUSED, error->message);
}

static UserState state_of(const GuestWalk *walk)
{
    const GuestCopy *copy = &walk->copies[COPY_USER_STACK];
    return (UserState){
        .registers = { [USER_IP] = walk->user.ip,
                       [USER_BP] = walk->user.bp,
                       [USER_SP] = walk->user.sp },
        .unknown = ~(1U << USER_IP | 1U << USER_BP | (walk->user.sp ? 1U << USER_SP : 0)),
        .stack = walk->bytes + copy->offset,
        .stack_size = copy->size,
        .chain = { (const uint64_t *)walk->frames, walk->depth },
    };
}

Unwound *user_unwinder_run(UserUnwinder *unwinder, GuestCode *code, const GuestWalk *const *walks,
                           size_t count)
{
    static const CodeFinder finder = { find_code, open_code, refuse_code };
    g_autofree Process *processes = g_new(Process, count);
    g_autofree UnwindTask *tasks = g_new(UnwindTask, count);
    for (size_t i = 0; i < count; i++) {
        processes[i] = (Process){ unwinder->files, code, walks[i], state_of(walks[i]) };
        tasks[i] = (UnwindTask){ &processes[i].state, &processes[i] };
    }
    unwinder_run(symbolizer_unwinder(unwinder->symbolizer), &finder, tasks, count);
    Unwound *results = g_new(Unwound, count);
    for (size_t i = 0; i < count; i++)
        results[i] = tasks[i].result;
    return results;
}
