#include "host/resolve/address_spaces.h"

enum {
    // Other threads may run on after the main one exits, so that alone does not end a process.
    IDLE_SWEEPS_AFTER_EXIT = 2,
    MAX_IDLE_SECONDS = 600,
    EXITS_PER_SWEEP = 8192,
};

struct Processes {
    GHashTable *by_pid;
    unsigned exits; // since the last sweep
};

Processes *processes_new(void)
{
    Processes *processes = g_new0(Processes, 1);
    processes->by_pid =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)address_space_unref);
    return processes;
}

void processes_free(Processes *processes)
{
    g_hash_table_unref(processes->by_pid);
    g_free(processes);
}

static AddressSpace *find(const Processes *processes, pid_t pid)
{
    return g_hash_table_lookup(processes->by_pid, GINT_TO_POINTER(pid));
}

static AddressSpace *replace(Processes *processes, AddressSpace *space, int64_t time_ns)
{
    AddressSpace *old = find(processes, space->pid);
    if (old)
        old->ended_ns = time_ns;
    g_hash_table_insert(processes->by_pid, GINT_TO_POINTER(space->pid), space);
    return space;
}

AddressSpace *processes_get(Processes *processes, pid_t pid)
{
    AddressSpace *space =
        find(processes, pid) ?: replace(processes, address_space_new(pid, NULL), 0);
    space->idle_sweeps = 0;
    return space;
}

void processes_fork(Processes *processes, pid_t parent, pid_t child, int64_t time_ns)
{
    if (parent != child)
        replace(processes, address_space_new(child, processes_get(processes, parent)), time_ns);
}

void processes_exec(Processes *processes, pid_t pid, int64_t time_ns)
{
    replace(processes, address_space_new(pid, NULL), time_ns)->is_recorded_whole = true;
}

void processes_exit(Processes *processes, pid_t pid)
{
    AddressSpace *space = find(processes, pid);
    if (!space)
        return;
    space->has_exited = true;
    space->idle_sweeps = 0;
    if (++processes->exits == EXITS_PER_SWEEP)
        processes_sweep(processes);
}

// A space may live on as the founder of others, but no record will tell it when its pid is reused.
static void disown(AddressSpace *space)
{
    space->ended_ns = g_get_monotonic_time() * 1000;
    g_clear_pointer(&space->frames, g_hash_table_unref);
}

static gboolean disown_any(void *pid G_GNUC_UNUSED, void *space, void *data G_GNUC_UNUSED)
{
    disown(space);
    return true;
}

void processes_clear(Processes *processes)
{
    g_hash_table_foreach_remove(processes->by_pid, disown_any, NULL);
}

void processes_sweep(Processes *processes)
{
    int64_t now_us = g_get_monotonic_time();
    processes->exits = 0;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, processes->by_pid);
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

void processes_drop_frames(Processes *processes, bool only_jit)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, processes->by_pid);
    for (AddressSpace *space; g_hash_table_iter_next(&iterator, NULL, (void **)&space);) {
        if (!only_jit)
            g_clear_pointer(&space->frames, g_hash_table_unref);
        if (!only_jit || space->has_jit_map)
            address_space_drop_jit_frames(space);
    }
}
