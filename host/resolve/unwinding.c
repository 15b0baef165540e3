#include "host/resolve/unwinding.h"

#include <unistd.h>

enum {
    MAX_STACKS_AT_ONCE = 256
};

// Samples of one process, with the same regions.
typedef struct {
    UnwindJob *const *jobs;
    size_t count;
    Regions *listed;
    const Region *regions[MAX_UNWIND_FILES]; // those that the stacks may pass through
    size_t region_count;
} StackGroup;

static void note_address(StackGroup *group, uint64_t address)
{
    const Region *region =
        regions_find(group->jobs[0]->recorded, address) ?: regions_find(group->listed, address);
    if (!region || group->region_count == MAX_UNWIND_FILES ||
        !(region->backing->inode || g_str_equal(region->backing->path, "[vdso]")))
        return;
    for (size_t i = 0; i < group->region_count; i++) {
        if (group->regions[i] == region)
            return;
    }
    group->regions[group->region_count++] = region;
}

// Most words are small numbers, text or pointers into the stack itself.
static bool may_be_code(uint64_t word, const UserState *state)
{
    return word >= 0x10000 && !(word >> 56) &&
           word - state->registers[USER_SP] >= state->stack_size;
}

// A process may map hundreds of libraries. Only those that a stack points into can matter, and the
// words nearest its top matter most.
static void choose_regions(StackGroup *group)
{
    for (size_t i = 0; i < group->count; i++)
        note_address(group, group->jobs[i]->state.registers[USER_IP]);
    bool has_more = true;
    for (size_t at = 0; has_more; at += sizeof(uint64_t)) {
        has_more = false;
        for (size_t i = 0; i < group->count; i++) {
            const UserState *state = &group->jobs[i]->state;
            uint64_t word;
            if (at + sizeof word > state->stack_size)
                continue;
            memcpy(&word, (const char *)state->stack + at, sizeof word);
            if (may_be_code(word, state))
                note_address(group, word);
            has_more = true;
        }
    }
}

static size_t open_files(CodeFiles *files, const StackGroup *group, MappedFile *mapped)
{
    AddressSpace *space = group->jobs[0]->space;
    size_t count = 0;
    for (size_t i = 0; i < group->region_count; i++) {
        const Region *region = group->regions[i];
        CodeFile *file = code_files_get(files, space, region);
        int fd = file->kind == CODE_FROM_JIT ? -1 : code_files_open(files, file, space, region);
        if (fd >= 0)
            mapped[count++] =
                (MappedFile){ fd, region->start, region->end - region->start, region->file_offset };
    }
    return count;
}

static bool unwind_group(CodeFiles *files, Symbolizer *symbolizer, StackGroup *group)
{
    const UnwindJob *first = group->jobs[0];
    uint64_t address = first->state.registers[USER_IP];
    g_autoptr(Regions) listed =
        first->is_recorded_whole ? NULL : address_space_list(first->space, address).regions;
    group->listed = listed;
    choose_regions(group);
    MappedFile mapped[MAX_UNWIND_FILES];
    size_t file_count = open_files(files, group, mapped);

    g_autofree UserState *states = g_new(UserState, group->count);
    for (size_t i = 0; i < group->count; i++)
        states[i] = group->jobs[i]->state;
    g_autoptr(GArray) results =
        file_count ? symbolizer_unwind(symbolizer, mapped, file_count, states, group->count, NULL)
                   : NULL;
    for (size_t i = 0; i < file_count; i++)
        close(mapped[i].fd);

    for (size_t i = 0; results && i < group->count; i++) {
        group->jobs[i]->result = g_array_index(results, Unwound, i);
        g_array_ref(group->jobs[i]->result.addresses);
    }
    return results || !file_count;
}

static int compare_jobs(const void *left, const void *right)
{
    const UnwindJob *a = *(UnwindJob *const *)left, *b = *(UnwindJob *const *)right;
    if (a->space != b->space)
        return (uintptr_t)a->space < (uintptr_t)b->space ? -1 : 1;
    return (uintptr_t)a->recorded < (uintptr_t)b->recorded ? -1 : a->recorded != b->recorded;
}

unsigned unwinding_run(CodeFiles *files, const Batch *batch, unsigned max_failures)
{
    unsigned failures = 0;
    g_ptr_array_sort(batch->unwinds, compare_jobs);
    UnwindJob *const *jobs = (UnwindJob *const *)batch->unwinds->pdata;
    for (size_t start = 0, end = 0; start < batch->unwinds->len; start = end) {
        while (end < batch->unwinds->len && end - start < MAX_STACKS_AT_ONCE &&
               compare_jobs(&jobs[start], &jobs[end]) == 0)
            end++;
        if (failures < max_failures)
            failures +=
                !unwind_group(files, batch->symbolizer, &(StackGroup){ jobs + start, end - start });
        for (size_t i = start; i < end; i++)
            jobs[i]->is_done = true;
    }
    return failures;
}
