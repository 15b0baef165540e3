#include "host/collect/interpreters/known_processes.h"

#include "host/collect/interpreters/call.h"

#include <bpf/libbpf.h>

enum {
    MAX_KEYS_OF_TENANT = MAX_PROCESS_KEYS / 4,
    QUIET_SECONDS = 2 * INTERPRETER_REMINDER_SECONDS,
};

typedef struct {
    uint64_t key;
    RowId tenant;
    int64_t told_us;
} Entry;

struct KnownProcesses {
    const struct bpf_map *map;
    GHashTable *entries; // as a set
    GHashTable *counts;  // by tenant
    int64_t swept_us;
};

KnownProcesses *known_processes_new(const struct bpf_map *map)
{
    KnownProcesses *known = g_new(KnownProcesses, 1);
    *known =
        (KnownProcesses){ map, g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL),
                          g_hash_table_new(NULL, NULL) };
    return known;
}

void known_processes_free(KnownProcesses *known)
{
    g_hash_table_unref(known->entries);
    g_hash_table_unref(known->counts);
    g_free(known);
}

// Returns the new count.
static int add_to_count(KnownProcesses *known, RowId tenant, int change)
{
    void *key = GSIZE_TO_POINTER(tenant);
    int count = GPOINTER_TO_INT(g_hash_table_lookup(known->counts, key)) + change;
    if (count)
        g_hash_table_insert(known->counts, key, GINT_TO_POINTER(count));
    else
        g_hash_table_remove(known->counts, key);
    return count;
}

static bool is_quiet(const Entry *entry)
{
    return g_get_monotonic_time() - entry->told_us > QUIET_SECONDS * G_TIME_SPAN_SECOND;
}

static gboolean drop_if_quiet(void *key, G_GNUC_UNUSED void *value, void *data)
{
    KnownProcesses *known = data;
    const Entry *entry = key;
    if (!is_quiet(entry))
        return false;
    bpf_map__delete_elem(known->map, &entry->key, sizeof entry->key, 0);
    add_to_count(known, entry->tenant, -1);
    return true;
}

static bool has_room(KnownProcesses *known, RowId tenant)
{
    return g_hash_table_size(known->entries) < MAX_PROCESS_KEYS &&
           add_to_count(known, tenant, 0) < MAX_KEYS_OF_TENANT;
}

static bool make_room(KnownProcesses *known, RowId tenant)
{
    int64_t now_us = g_get_monotonic_time();
    if (!has_room(known, tenant) && now_us - known->swept_us > G_TIME_SPAN_SECOND) {
        g_hash_table_foreach_remove(known->entries, drop_if_quiet, known);
        known->swept_us = now_us;
    }
    return has_room(known, tenant);
}

static bool put(KnownProcesses *known, RowId tenant, uint64_t key, const Interpreter *interpreter)
{
    Entry *entry = g_hash_table_lookup(known->entries, &key);
    if (!entry) {
        if (!make_room(known, tenant))
            return false;
        entry = g_memdup2(&(Entry){ key, tenant }, sizeof *entry);
        g_hash_table_add(known->entries, entry);
        add_to_count(known, tenant, 1);
    }
    entry->told_us = g_get_monotonic_time();
    return bpf_map__update_elem(known->map, &key, sizeof key, interpreter, sizeof *interpreter,
                                BPF_ANY) == 0;
}

bool known_processes_put(KnownProcesses *known, const FoundInterpreter *found)
{
    Interpreter anywhere = found->file.interpreter;
    anywhere.runtime = 0;
    return put(known, found->tenant, found->keys.program, &anywhere) &&
           put(known, found->tenant, found->keys.image, &found->file.interpreter);
}
