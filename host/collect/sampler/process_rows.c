#include "host/collect/sampler/process_rows.h"

enum {
    READER_THREADS = 4,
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

typedef struct {
    int64_t key;     // of its tenant and host uid
    char *name;      // NULL until it has been read
    GArray *unnamed; // the ids of the processes that wait for it
    bool is_asked;
} User;

typedef struct {
    int64_t user_key;
    ThreadIds thread;
    char *name;
    GAsyncQueue *answers;
} UserQuestion;

struct ProcessRows {
    Writer *writer;
    int64_t epoch;
    GHashTable *known; // of Process
    GHashTable *users; // of User, by key
    GThreadPool *readers;
    GAsyncQueue *answers; // of UserQuestion
    unsigned unanswered;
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

static void user_free(void *data)
{
    User *user = data;
    g_array_unref(user->unnamed);
    g_free(user->name);
    g_free(user);
}

static void question_free(void *data)
{
    UserQuestion *question = data;
    g_free(question->name);
    g_free(question);
}

static void read_user(void *data, G_GNUC_UNUSED void *unused)
{
    UserQuestion *question = data;
    g_autoptr(GAsyncQueue) answers = g_steal_pointer(&question->answers);
    question->name = thread_read_user("/proc", &question->thread);
    g_async_queue_push(answers, question);
}

ProcessRows *process_rows_new(Writer *writer)
{
    ProcessRows *rows = g_new0(ProcessRows, 1);
    rows->writer = writer;
    rows->known = g_hash_table_new_full(hash_key, keys_are_equal, g_free, NULL);
    rows->users = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, user_free);
    rows->readers = g_thread_pool_new(read_user, NULL, READER_THREADS, false, NULL);
    rows->answers = g_async_queue_new_full(question_free);
    return rows;
}

void process_rows_free(ProcessRows *rows)
{
    g_thread_pool_free(rows->readers, false, false);
    g_async_queue_unref(rows->answers);
    g_hash_table_unref(rows->users);
    g_hash_table_unref(rows->known);
    g_free(rows);
}

static void name_processes(ProcessRows *rows, User *user)
{
    for (unsigned i = 0; i < user->unnamed->len; i++)
        writer_put(rows->writer, "process", field_id("id", g_array_index(user->unnamed, RowId, i)),
                   field_text("user", user->name));
    g_array_set_size(user->unnamed, 0);
}

static User *find_user(ProcessRows *rows, const Sample *sample)
{
    // GLib hashes only the low half, and most tenants have the same uids.
    int64_t key = (int64_t)((uint64_t)sample->thread.host_uid << 32 | sample->tenant);
    User *user = g_hash_table_lookup(rows->users, &key);
    if (!user) {
        user = g_new(User, 1);
        *user = (User){ .key = key, .unnamed = g_array_new(false, false, sizeof(RowId)) };
        g_hash_table_insert(rows->users, &user->key, user);
    }
    return user;
}

// If the process has gone before it can be asked, the user's next process is asked in its place.
static void set_user(ProcessRows *rows, RowId process, const Sample *sample)
{
    User *user = find_user(rows, sample);
    g_array_append_val(user->unnamed, process);
    if (user->name) {
        name_processes(rows, user);
    } else if (!user->is_asked) {
        UserQuestion question = { .user_key = user->key,
                                  .thread = sample->thread,
                                  .answers = g_async_queue_ref(rows->answers) };
        g_thread_pool_push(rows->readers, g_memdup2(&question, sizeof question), NULL);
        user->is_asked = true;
        rows->unanswered++;
    }
}

void process_rows_write_users(ProcessRows *rows, int64_t wait_us)
{
    int64_t deadline_us = g_get_monotonic_time() + wait_us;
    while (rows->unanswered) {
        int64_t left_us = deadline_us - g_get_monotonic_time();
        UserQuestion *answer = left_us > 0 ? g_async_queue_timeout_pop(rows->answers, left_us)
                                           : g_async_queue_try_pop(rows->answers);
        if (!answer)
            return;
        rows->unanswered--;
        User *user = g_hash_table_lookup(rows->users, &answer->user_key);
        user->is_asked = false;
        user->name = g_steal_pointer(&answer->name);
        if (user->name)
            name_processes(rows, user);
        question_free(answer);
    }
}

// One whose answer is due has to stay, but its files may hang while its processes come and go.
static gboolean forget_user(G_GNUC_UNUSED void *key, void *value, G_GNUC_UNUSED void *data)
{
    User *user = value;
    if (user->unnamed->len >= MAX_KNOWN)
        g_array_set_size(user->unnamed, 0);
    return !user->is_asked;
}

static RowId look_up(ProcessRows *rows, const ProcessKey *key)
{
    int64_t epoch = writer_epoch(rows->writer);
    if (epoch != rows->epoch || g_hash_table_size(rows->known) >= MAX_KNOWN) {
        rows->epoch = epoch;
        g_hash_table_remove_all(rows->known);
        g_hash_table_foreach_remove(rows->users, forget_user, NULL);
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
        set_user(rows, id, sample);
    return id;
}
