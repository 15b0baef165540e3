#include "host/recording/store.h"

#include "host/recording/database.h"
#include "host/recording/error.h"
#include "host/recording/format.h"
#include "host/recording/new_file.h"
#include "host/recording/vfs.h"

#include <errno.h>
#include <stdatomic.h>

extern const char writing_sql[];

enum {
    BUSY_TIMEOUT_MS = 5000,
    MAX_BACKLOG = 120, // transactions; it bounds our memory behind a stalled disk
    // A checkpoint syncs the disk twice. Until it comes, a copy of the file without its journal
    // lacks the newest rows: at most this part of the whole, and this many seconds.
    CHECKPOINT_PARTS = 10,
    MAX_CHECKPOINT_SECONDS = 10,
    STACKS_AT_ONCE = 32, // in one statement
};

// A script, some stacks, or a row for a table.
typedef struct {
    char *sql;
    GArray *stacks; // of NewStack
    const char *table;
    GBytes *blob;
    size_t count;
    Field fields[];
} Change;

struct Store {
    char *location;
    const Place *place;
    GPtrArray *changes; // the transaction being gathered
    GArray *stacks;     // of the change in it that takes more; may be NULL
    GThreadPool *thread;
    _Atomic int64_t max_checkpoint_period_us;

    // The thread's own, but for when it is idle.
    sqlite3 *database;
    GHashTable *statements; // by their SQL
    GString *sql;
    int64_t opened_us;
    int64_t checkpointed_us;

    GMutex lock;
    GCond progress;
    unsigned backlog;
    int64_t size;
    GError *fault;
};

static void change_free(void *data)
{
    Change *change = data;
    for (size_t i = 0; i < change->count; i++)
        g_free((char *)change->fields[i].text);
    g_bytes_unref(change->blob);
    g_clear_pointer(&change->stacks, g_array_unref);
    g_free(change->sql);
    g_free(change);
}

static void finalize(void *statement)
{
    sqlite3_finalize(statement);
}

static bool fail(Store *store, GError **error)
{
    int cause = sqlite3_system_errno(store->database);
    int code = sqlite3_errcode(store->database);
    const char *text = code == SQLITE_FULL             ? g_strerror(ENOSPC)
                       : code == SQLITE_IOERR && cause ? g_strerror(cause)
                                                       : sqlite3_errmsg(store->database);
    g_set_error(error, RECORDING_ERROR, RECORDING_ERROR_FAILED,
                "cannot write %s: %s" HINT
                "what was written until then can be read; make room, or record elsewhere with -o",
                store->location, text);
    return false;
}

static bool run(Store *store, const char *sql, GError **error)
{
    return sqlite3_exec(store->database, sql, NULL, NULL, NULL) == SQLITE_OK || fail(store, error);
}

static const char *spell_upsert(GString *sql, const Change *change)
{
    g_string_assign(sql, "INSERT INTO ");
    g_string_append(sql, change->table);
    for (size_t i = 0; i < change->count; i++)
        g_string_append(g_string_append_c(sql, i ? ',' : '('), change->fields[i].name);
    g_string_append(sql, change->blob ? ",rows) VALUES (?,?" : ") VALUES (?");
    for (size_t i = 1; i < change->count; i++)
        g_string_append(sql, ",?");
    g_string_append(sql, ") ON CONFLICT DO UPDATE SET");
    for (size_t i = 0; i < change->count; i++) {
        g_string_append(g_string_append_c(sql, i ? ',' : ' '), change->fields[i].name);
        g_string_append(g_string_append(sql, "=excluded."), change->fields[i].name);
    }
    return sql->str;
}

// NULL if the database refuses it.
static sqlite3_stmt *prepare(Store *store, const char *sql)
{
    sqlite3_stmt *statement = g_hash_table_lookup(store->statements, sql);
    if (!statement && sqlite3_prepare_v2(store->database, sql, -1, &statement, NULL) == SQLITE_OK)
        g_hash_table_insert(store->statements, g_strdup(sql), statement);
    return statement;
}

// It goes by the names' addresses, which is enough to tell the rows that come from one call.
static bool have_same_columns(const Change *a, const Change *b)
{
    if (a->table != b->table || a->count != b->count || !a->blob != !b->blob)
        return false;
    for (size_t i = 0; i < a->count; i++)
        if (a->fields[i].name != b->fields[i].name)
            return false;
    return true;
}

static bool execute(Store *store, sqlite3_stmt *statement, GError **error)
{
    bool done = sqlite3_step(statement) == SQLITE_DONE || fail(store, error);
    sqlite3_reset(statement);
    return done;
}

static bool upsert(Store *store, sqlite3_stmt *statement, const Change *change, GError **error)
{
    if (!statement)
        return fail(store, error);

    for (size_t i = 0; i < change->count; i++)
        field_bind(&change->fields[i], statement, (int)i + 1);
    if (change->blob)
        sqlite3_bind_blob64(statement, (int)change->count + 1, g_bytes_get_data(change->blob, NULL),
                            g_bytes_get_size(change->blob), SQLITE_STATIC);
    return execute(store, statement, error);
}

static const char *spell_stacks(GString *sql, unsigned count)
{
    g_string_assign(sql, "INSERT OR FAIL INTO stack (id, caller, frame) VALUES (?,?,?)");
    while (--count)
        g_string_append(sql, ",(?,?,?)");
    return sql->str;
}

// A statement takes several times as long to start and end as to add a row.
static bool insert_stacks(Store *store, const GArray *stacks, GError **error)
{
    sqlite3_stmt *many = prepare(store, spell_stacks(store->sql, STACKS_AT_ONCE));
    sqlite3_stmt *one = prepare(store, spell_stacks(store->sql, 1));
    if (!many || !one)
        return fail(store, error);
    for (unsigned done = 0; done < stacks->len;) {
        sqlite3_stmt *statement = stacks->len - done >= STACKS_AT_ONCE ? many : one;
        for (int bound = 0; bound < sqlite3_bind_parameter_count(statement);) {
            NewStack stack = g_array_index(stacks, NewStack, done++);
            RowId ids[] = { stack.id, stack.caller, stack.frame };
            for (size_t i = 0; i < G_N_ELEMENTS(ids); i++) {
                Field field = field_id(NULL, ids[i]);
                field_bind(&field, statement, ++bound);
            }
        }
        if (!execute(store, statement, error))
            return false;
    }
    return true;
}

static bool transact(Store *store, const GPtrArray *changes, GError **error)
{
    if (!run(store, "BEGIN IMMEDIATE", error))
        return false;
    sqlite3_stmt *statement = NULL;
    for (guint i = 0; i < changes->len; i++) {
        const Change *change = changes->pdata[i];
        if (change->table && !(statement && have_same_columns(change, changes->pdata[i - 1])))
            statement = prepare(store, spell_upsert(store->sql, change));
        if (!(change->sql      ? run(store, change->sql, error)
              : change->stacks ? insert_stacks(store, change->stacks, error)
                               : upsert(store, statement, change, error)))
            return false;
    }
    return run(store, "COMMIT", error);
}

static int64_t read_pragma(Store *store, const char *sql)
{
    sqlite3_stmt *query = prepare(store, sql);
    int64_t value = sqlite3_step(query) == SQLITE_ROW ? sqlite3_column_int64(query, 0) : 0;
    sqlite3_reset(query);
    return value;
}

static void checkpoint_if_due(Store *store)
{
    int64_t now_us = g_get_monotonic_time();
    int64_t period_us =
        MIN((now_us - store->opened_us) / CHECKPOINT_PARTS, store->max_checkpoint_period_us);
    if (now_us - store->checkpointed_us < period_us)
        return;
    sqlite3_wal_checkpoint(store->database, NULL);
    store->checkpointed_us = now_us;
}

// After a fault nothing more is written: later rows would refer to ones that were lost.
static void write_changes(void *data, void *user_data)
{
    g_autoptr(GPtrArray) changes = data;
    Store *store = user_data;
    GError *error = NULL;
    if (!store->fault && !transact(store, changes, &error))
        run(store, "ROLLBACK", NULL);
    if (store->database)
        checkpoint_if_due(store);
    int64_t pages =
        read_pragma(store, "PRAGMA page_count") - read_pragma(store, "PRAGMA freelist_count");
    int64_t size = pages * read_pragma(store, "PRAGMA page_size");

    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store->lock);
    if (error)
        store->fault = error;
    store->size = size;
    store->backlog--;
    g_cond_signal(&store->progress);
}

// The schema goes in before the journal turns to WAL, so the file by itself is always a recording.
static bool lay_out(Store *store, GError **error)
{
    return database_lay_out(store->database) == SQLITE_OK ? run(store, writing_sql, error)
                                                          : fail(store, error);
}

static bool open_database(Store *store, GError **error)
{
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX;
    int status = store->place ? vfs_open(store->place, "", &store->database)
                              : sqlite3_open_v2(store->location, &store->database, flags, NULL);
    if (status != SQLITE_OK)
        return fail(store, error);
    sqlite3_busy_timeout(store->database, BUSY_TIMEOUT_MS);
    return true;
}

Store *store_new(const char *location, const Place *place, GError **error)
{
    g_autoptr(Store) store = g_new0(Store, 1);
    store->location = g_strdup(location);
    store->place = place;
    store->changes = g_ptr_array_new_with_free_func(change_free);
    store->statements = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, finalize);
    store->sql = g_string_new(NULL);
    store->opened_us = g_get_monotonic_time();
    store->max_checkpoint_period_us = MAX_CHECKPOINT_SECONDS * G_TIME_SPAN_SECOND;
    g_mutex_init(&store->lock);
    g_cond_init(&store->progress);

    if (!open_database(store, error) || !lay_out(store, error))
        return NULL;
    store->thread = g_thread_pool_new(write_changes, store, 1, TRUE, error);
    return store->thread ? g_steal_pointer(&store) : NULL;
}

void store_free(Store *store)
{
    if (store->thread)
        g_thread_pool_free(store->thread, FALSE, TRUE);
    g_hash_table_unref(store->statements);
    sqlite3_close(store->database);
    g_ptr_array_unref(store->changes);
    g_string_free(store->sql, TRUE);
    g_clear_error(&store->fault);
    g_mutex_clear(&store->lock);
    g_cond_clear(&store->progress);
    g_free(store->location);
    g_free(store);
}

void store_put(Store *store, const char *table, const Field *fields, size_t count, GBytes *blob)
{
    Change *change = g_malloc(sizeof(Change) + count * sizeof(Field));
    *change = (Change){ .table = table, .blob = blob, .count = count };
    for (size_t i = 0; i < count; i++) {
        change->fields[i] = fields[i];
        change->fields[i].text = g_strdup(fields[i].text);
    }
    g_ptr_array_add(store->changes, change);
}

void store_put_stack(Store *store, NewStack stack)
{
    if (!store->stacks) {
        Change *change = g_new0(Change, 1);
        store->stacks = change->stacks = g_array_new(false, false, sizeof stack);
        g_ptr_array_add(store->changes, change);
    }
    g_array_append_val(store->stacks, stack);
}

void store_run(Store *store, char *sql_taken)
{
    Change *change = g_new0(Change, 1);
    change->sql = sql_taken;
    store->stacks = NULL;
    g_ptr_array_add(store->changes, change);
}

static bool submit_and_wait(Store *store, unsigned allowed_backlog, GError **error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store->lock);
    if (store->changes->len) {
        store->backlog++;
        store->stacks = NULL;
        g_thread_pool_push(store->thread, store->changes, NULL);
        store->changes = g_ptr_array_new_with_free_func(change_free);
    }
    while (store->backlog > allowed_backlog)
        g_cond_wait(&store->progress, &store->lock);
    if (store->fault)
        g_propagate_error(error, g_error_copy(store->fault));
    return !store->fault;
}

bool store_submit(Store *store, GError **error)
{
    return submit_and_wait(store, MAX_BACKLOG, error);
}

bool store_sync(Store *store, GError **error)
{
    return submit_and_wait(store, 0, error);
}

void store_keep_journal_short(Store *store)
{
    store->max_checkpoint_period_us = 0;
}

bool store_close(Store *store, GError **error)
{
    bool is_whole = store_sync(store, error);
    if (store->database)
        sqlite3_wal_checkpoint(store->database, NULL);
    // This fails while a reader has the file open, or with no room. The journal then stays beside
    // the file, and nothing is lost.
    sqlite3_busy_timeout(store->database, 0);
    run(store, "PRAGMA journal_mode = DELETE", NULL);
    return is_whole;
}

bool store_move(Store *store, const Place *spare, GError **error)
{
    sqlite3 *copy = store_sync(store, error) ? database_copy(store->database, spare, error) : NULL;
    if (!copy)
        return false;
    // Once the copy has its name, a reader could keep us from changing its kind of journal.
    sqlite3_exec(copy, writing_sql, NULL, NULL, NULL);
    sqlite3_close(copy);
    g_autoptr(GRWLockWriterLocker) bar = database_bar_opening();
    g_hash_table_remove_all(store->statements);
    g_clear_pointer(&store->database, sqlite3_close);
    return new_file_replace_at(spare, store->place, error) && open_database(store, error) &&
           run(store, writing_sql, error);
}

int64_t store_size(Store *store)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store->lock);
    return store->size;
}
