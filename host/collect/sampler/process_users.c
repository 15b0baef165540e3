#include "host/collect/sampler/process_users.h"

#include "base/worker.h"

enum {
    MAX_UNNAMED = 1 << 16
};

typedef struct {
    int64_t key;     // of its tenant and host uid
    char *name;      // NULL until it has been read
    GArray *unnamed; // the ids of the processes that wait for it
    bool is_being_read;
} User;

typedef struct {
    int64_t user_key;
    ThreadIds thread;
    char *name;
} PasswdRead;

struct ProcessUsers {
    Writer *writer;
    GHashTable *by_key;
    Worker *worker; // by tenant
};

static void user_free(void *data)
{
    User *user = data;
    g_array_unref(user->unnamed);
    g_free(user->name);
    g_free(user);
}

static void name_processes(Writer *writer, User *user)
{
    if (!user->name)
        return;
    for (unsigned i = 0; i < user->unnamed->len; i++)
        writer_put(writer, "process", field_id("id", g_array_index(user->unnamed, RowId, i)),
                   field_text("user", user->name));
    g_array_set_size(user->unnamed, 0);
}

static void run_read(void *data)
{
    PasswdRead *job = data;
    job->name = thread_read_user("/proc", &job->thread);
}

static void finish_read(void *data, void *owner)
{
    PasswdRead *job = data;
    const ProcessUsers *users = owner;
    User *user = g_hash_table_lookup(users->by_key, &job->user_key);
    user->is_being_read = false;
    user->name = g_steal_pointer(&job->name);
    name_processes(users->writer, user);
}

static void free_read(void *job)
{
    g_free(((PasswdRead *)job)->name);
    g_free(job);
}

ProcessUsers *process_users_new(Writer *writer)
{
    static const WorkerType type = { "passwd", 4, run_read, finish_read, free_read };
    ProcessUsers *users = g_new(ProcessUsers, 1);
    *users =
        (ProcessUsers){ writer, g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, user_free),
                        worker_new(&type, users) };
    return users;
}

void process_users_free(ProcessUsers *users)
{
    worker_free(users->worker);
    g_hash_table_unref(users->by_key);
    g_free(users);
}

static User *find_user(ProcessUsers *users, const Sample *sample)
{
    // GLib hashes only the low half, and most tenants have the same uids.
    int64_t key = (int64_t)((uint64_t)sample->thread.host_uid << 32 | sample->tenant);
    User *user = g_hash_table_lookup(users->by_key, &key);
    if (!user) {
        user = g_new(User, 1);
        *user = (User){ .key = key, .unnamed = g_array_new(false, false, sizeof(RowId)) };
        g_hash_table_insert(users->by_key, &user->key, user);
    }
    return user;
}

// If the process has gone before it can be looked at, the user's next process takes its place.
void process_users_add(ProcessUsers *users, RowId process, const Sample *sample)
{
    User *user = find_user(users, sample);
    if (user->unnamed->len < MAX_UNNAMED)
        g_array_append_val(user->unnamed, process);
    name_processes(users->writer, user);
    if (user->name || user->is_being_read)
        return;
    user->is_being_read = true;
    worker_add(users->worker, sample->tenant,
               g_memdup2(&(PasswdRead){ user->key, sample->thread }, sizeof(PasswdRead)));
}

void process_users_write(ProcessUsers *users, int64_t wait_us)
{
    worker_finish(users->worker, wait_us);
}

static gboolean is_settled(G_GNUC_UNUSED void *key, void *user, G_GNUC_UNUSED void *data)
{
    return !((User *)user)->is_being_read;
}

void process_users_forget(ProcessUsers *users)
{
    g_hash_table_foreach_remove(users->by_key, is_settled, NULL);
}
