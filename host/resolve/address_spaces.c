#include "host/resolve/address_spaces.h"
#include "base/clock.h"

enum {
    // Other threads may run on after the main one exits, so that alone does not end a process.
    IDLE_SWEEPS_AFTER_EXIT = 2,
    MAX_IDLE_SECONDS = 600,
    EXITS_PER_SWEEP = 8192,
};

struct AddressSpaces {
    GHashTable *by_pid;
    unsigned exits; // since the last sweep
};

AddressSpaces *address_spaces_new(void)
{
    AddressSpaces *spaces = g_new0(AddressSpaces, 1);
    spaces->by_pid = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)address_space_unref);
    return spaces;
}

void address_spaces_free(AddressSpaces *spaces)
{
    g_hash_table_unref(spaces->by_pid);
    g_free(spaces);
}

static AddressSpace *find(const AddressSpaces *spaces, pid_t pid)
{
    return g_hash_table_lookup(spaces->by_pid, GINT_TO_POINTER(pid));
}

static AddressSpace *replace(AddressSpaces *spaces, AddressSpace *space, int64_t time_ns)
{
    AddressSpace *old = find(spaces, space->pid);
    if (old)
        old->ended_ns = time_ns;
    g_hash_table_insert(spaces->by_pid, GINT_TO_POINTER(space->pid), space);
    return space;
}

AddressSpace *address_spaces_get(AddressSpaces *spaces, pid_t pid)
{
    AddressSpace *space = find(spaces, pid) ?: replace(spaces, address_space_new(pid, NULL), 0);
    space->idle_sweeps = 0;
    return space;
}

void address_spaces_fork(AddressSpaces *spaces, pid_t parent, pid_t child, int64_t time_ns)
{
    if (parent != child)
        replace(spaces, address_space_new(child, address_spaces_get(spaces, parent)), time_ns);
}

void address_spaces_exec(AddressSpaces *spaces, pid_t pid, int64_t time_ns)
{
    replace(spaces, address_space_new(pid, NULL), time_ns)->is_recorded_whole = true;
}

void address_spaces_exit(AddressSpaces *spaces, pid_t pid)
{
    AddressSpace *space = find(spaces, pid);
    if (!space)
        return;
    space->has_exited = true;
    space->idle_sweeps = 0;
    if (++spaces->exits == EXITS_PER_SWEEP)
        address_spaces_sweep(spaces);
}

// A space may live on as the founder of others, but no record will tell it when its pid is reused.
static void disown(AddressSpace *space)
{
    space->ended_ns = clock_now_ns(CLOCK_MONOTONIC);
    g_clear_pointer(&space->frames, g_hash_table_unref);
}

static gboolean disown_any(void *pid G_GNUC_UNUSED, void *space, void *data G_GNUC_UNUSED)
{
    disown(space);
    return true;
}

void address_spaces_clear(AddressSpaces *spaces)
{
    g_hash_table_foreach_remove(spaces->by_pid, disown_any, NULL);
}

void address_spaces_sweep(AddressSpaces *spaces)
{
    int64_t now_us = g_get_monotonic_time();
    spaces->exits = 0;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, spaces->by_pid);
    for (AddressSpace *space; g_hash_table_iter_next(&iterator, NULL, (void **)&space);) {
        if (space->idle_sweeps++ == 0)
            space->idle_since_us = now_us;
        if (space->has_exited
                ? space->idle_sweeps > IDLE_SWEEPS_AFTER_EXIT
                : now_us - space->idle_since_us > MAX_IDLE_SECONDS * G_TIME_SPAN_SECOND) {
            disown(space);
            g_hash_table_iter_remove(&iterator);
        }
    }
}

void address_spaces_drop_frames(AddressSpaces *spaces, bool only_jit)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, spaces->by_pid);
    for (AddressSpace *space; g_hash_table_iter_next(&iterator, NULL, (void **)&space);) {
        if (!only_jit)
            g_clear_pointer(&space->frames, g_hash_table_unref);
        if (!only_jit || space->has_jit_map)
            address_space_drop_jit_frames(space);
    }
}
