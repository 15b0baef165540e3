#include "host/collect/sampler/process_rows.h"

#include "host/collect/sampler/process_users.h"

enum {
    // Past this many, what we know is forgotten. A process that goes on then gets a second row.
    MAX_KNOWN = 1 << 16,
};

// Hashed and compared as bytes.
typedef struct {
    RowId tenant;
    uint64_t birth; // the start time of a host process, or the boot of a guest's
    pid_t pid;
    int is_in_guest;
    char name[PROCESS_NAME_BYTES];
} ProcessKey;

typedef struct {
    ProcessKey key;
    RowId id;
} Process;

struct ProcessRows {
    Writer *writer;
    int64_t epoch;
    GHashTable *known; // of Process
    ProcessUsers *users;
};

static guint hash_key(const void *data)
{
    const ProcessKey *key = data;
    return (guint)((key->tenant * 31 + key->birth) * 31 + (guint)key->pid);
}

static gboolean keys_are_equal(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(ProcessKey)) == 0;
}

ProcessRows *process_rows_new(Writer *writer)
{
    ProcessRows *rows = g_new0(ProcessRows, 1);
    rows->writer = writer;
    rows->known = g_hash_table_new_full(hash_key, keys_are_equal, g_free, NULL);
    rows->users = process_users_new(writer);
    return rows;
}

void process_rows_free(ProcessRows *rows)
{
    process_users_free(rows->users);
    g_hash_table_unref(rows->known);
    g_free(rows);
}

void process_rows_write_users(ProcessRows *rows, int64_t wait_us)
{
    process_users_write(rows->users, wait_us);
}

static RowId look_up(ProcessRows *rows, const ProcessKey *key)
{
    int64_t epoch = writer_epoch(rows->writer);
    if (epoch != rows->epoch || g_hash_table_size(rows->known) >= MAX_KNOWN) {
        rows->epoch = epoch;
        g_hash_table_remove_all(rows->known);
        process_users_forget(rows->users);
    }
    const Process *process = g_hash_table_lookup(rows->known, key);
    return process ? process->id : 0;
}

static RowId add(ProcessRows *rows, const ProcessKey *key, Figure host_pid, Figure pid)
{
    Process process = { *key, writer_new_id(rows->writer) };
    g_hash_table_add(rows->known, g_memdup2(&process, sizeof process));
    writer_put(rows->writer, "process", field_id("id", process.id), field_id("tenant", key->tenant),
               field_text("name", *key->name ? key->name : NULL),
               field_figure("host_pid", host_pid), field_figure("pid", pid));
    return process.id;
}

static RowId find_in_guest(ProcessRows *rows, RowId tenant, const GuestWalk *walk)
{
    ProcessKey key = { tenant, walk->boot, (pid_t)walk->pid, .is_in_guest = true };
    const char *name = walk->pid ? (const char *)walk->name : "swapper";
    memcpy(key.name, name, strnlen(name, sizeof key.name - 1));
    RowId id = look_up(rows, &key);
    return id ? id : add(rows, &key, UNKNOWN, key.pid);
}

RowId process_rows_find(ProcessRows *rows, const Sample *sample)
{
    if (sample->guest_walk)
        return find_in_guest(rows, sample->tenant, sample->guest_walk);
    const ThreadIds *thread = &sample->thread;
    ProcessKey key = { sample->tenant, sample->start_ns, thread->host_pid };
    g_strlcpy(key.name, thread->host_pid ? sample->name : "swapper", sizeof key.name);
    RowId id = look_up(rows, &key);
    if (id)
        return id;
    id = add(rows, &key, thread->host_pid < 0 ? UNKNOWN : thread->host_pid,
             thread->pid ? thread->pid : UNKNOWN);
    if (thread->pid)
        process_users_add(rows->users, id, sample);
    return id;
}
