#include "host/guests/symbols/guest_symbolize.h"

#include "host/guests/sessions.h"
#include "host/resolve/frame_rows.h"

extern const char guest_frames_sql[];

// The columns of guest_frames.sql.
enum {
    FRAME,
    MODULE,
    TENANT,
    NAME,
    HOST_PID,
    IS_KERNEL,
    ADDRESS,
    PATH,
    FILE_OFFSET,
    FILE_SIZE,
    FILE_MTIME_S,
    BOOT_ID,
    IS_NAMED,
    PID,
    CONTAINER_ID,
    PROCESS,
};

typedef struct {
    Recording *recording;
    SymbolizeResult *result;
    GMutex lock;         // the guests' threads share all of this
    GHashTable *unnamed; // the ids of frames
    GHashTable *modules; // what describes a module that we added -> its id
    GError *fault;
} Job;

void symbolize_result_clear(SymbolizeResult *result)
{
    g_clear_pointer(&result->warnings, g_ptr_array_unref);
}

static RowId find_module(Job *job, const SymbolRequest *request, const SymbolResult *result)
{
    g_autofree char *key = symbol_result_module_key(request, result);
    RowId id = GPOINTER_TO_SIZE(g_hash_table_lookup(job->modules, key));
    if (id)
        return id;
    g_autofree char *name =
        result->module ? g_strdup(result->module) : g_path_get_basename(result->path);
    recording_change(
        job->recording,
        "INSERT INTO main.module (tenant, name, path, build_id, boot_id, file_size, file_mtime_s) "
        "SELECT tenant, :name, :path, :build_id, :boot_id, file_size, file_mtime_s "
        "FROM module WHERE id = :module",
        FIELDS(field_id("module", request->module), field_text("name", name),
               field_text("path", result->path), field_text("build_id", result->build_id),
               field_text("boot_id", request->boot_id)),
        &job->fault);
    id = sqlite3_last_insert_rowid(recording_database(job->recording));
    if (request->pid && !job->fault)
        recording_change(
            job->recording,
            "UPDATE main.module SET pid = :pid, container_id = :container WHERE id = :id",
            FIELDS(field_id("id", id), field_figure("pid", request->pid),
                   field_text("container", request->container_id)),
            &job->fault);
    g_hash_table_insert(job->modules, g_steal_pointer(&key), GSIZE_TO_POINTER(id));
    return id;
}

static void write_result(void *data, const SymbolRequest *request, const SymbolResult *result)
{
    Job *job = data;
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&job->lock);
    if (job->fault || !g_hash_table_contains(job->unnamed, GSIZE_TO_POINTER(request->frame)))
        return;
    FrameName name = { request->frame,      find_module(job, request, result),
                       result->file_offset, result->function,
                       result->inlined,     result->is_inferred,
                       result->distance };
    if (!job->fault && frame_row_change(job->recording, &name, &job->fault) && result->function) {
        g_hash_table_remove(job->unnamed, GSIZE_TO_POINTER(request->frame));
        job->result->named++;
    }
}

static void name_container(void *data, const SymbolRequest *request, const char *name)
{
    Job *job = data;
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&job->lock);
    if (!job->fault)
        recording_change(job->recording, "UPDATE process SET container = :name WHERE id = :id",
                         FIELDS(field_id("id", request->process), field_text("name", name)),
                         &job->fault);
    job->result->has_named_containers = true;
}

static void warn(void *data, G_GNUC_UNUSED RowId tenant, const char *text, bool is_fatal)
{
    Job *job = data;
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&job->lock);
    g_ptr_array_add(job->result->warnings, g_strdup(text));
    job->result->has_failed |= is_fatal;
}

static char *text_at(sqlite3_stmt *row, int column)
{
    return (char *)sqlite3_column_text(row, column);
}

// Its strings are the row's.
static SymbolRequest request_at(sqlite3_stmt *row, int64_t start_us)
{
    return (SymbolRequest){
        .tenant = sqlite3_column_int64(row, TENANT),
        .process = sqlite3_column_int64(row, PROCESS),
        .frame = sqlite3_column_int64(row, FRAME),
        .module = sqlite3_column_int64(row, MODULE),
        .is_kernel = sqlite3_column_int(row, IS_KERNEL),
        .address = sqlite3_column_int64(row, ADDRESS),
        .path = text_at(row, PATH),
        .file_offset = sqlite3_column_int64(row, FILE_OFFSET),
        .stamp = { sqlite3_column_int64(row, FILE_SIZE), sqlite3_column_int64(row, FILE_MTIME_S) },
        .pid = sqlite3_column_int(row, PID),
        .container_id = text_at(row, CONTAINER_ID),
        .is_named = sqlite3_column_int(row, IS_NAMED),
        .boot_id = text_at(row, BOOT_ID),
        .seen_us = start_us,
    };
}

// Frames that have a name are requested too, so that a guest that has rebooted is always refused.
static bool request_names(Job *job, GuestSessions *sessions, int64_t start_us, GError **error)
{
    g_autoptr(sqlite3_stmt) row = recording_query(job->recording, guest_frames_sql, NULL, 0, error);
    if (!row)
        return false;
    GError *fault = NULL;
    for (RowId last = -1; recording_next(job->recording, row, &fault);) {
        RowId tenant = sqlite3_column_int64(row, TENANT);
        GuestIdentity identity = { .name = text_at(row, NAME),
                                   .host_pid = sqlite3_column_int(row, HOST_PID) };
        if (tenant != last)
            guest_sessions_identify(sessions, last = tenant, &identity);
        SymbolRequest request = request_at(row, start_us);
        if (!request.frame && !request.process)
            continue;
        session_queue_add_request(guest_session_queue(guest_sessions_get(sessions, tenant)),
                                  &request);
        if (request.frame && !request.is_named)
            g_hash_table_add(job->unnamed, GSIZE_TO_POINTER(request.frame));
    }
    if (fault)
        g_propagate_error(error, fault);
    return !fault;
}

bool guest_symbolize(Recording *recording, const GuestNamesSettings *settings,
                     SymbolizeResult *result, GError **error)
{
    g_autoptr(GHashTable) unnamed = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) modules = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Job job = { recording, result, .unnamed = unnamed, .modules = modules };
    *result = (SymbolizeResult){ .warnings = g_ptr_array_new_with_free_func(g_free) };
    g_mutex_init(&job.lock);

    // A rolling recording has dropped its beginning.
    Figure started_ns = recording_meta_figure(recording, "started_ns");
    int64_t start_us =
        started_ns > 0 ? started_ns / 1000 + recording_extent(recording).start_ns / 1000 : 0;
    GuestSessions *sessions = guest_sessions_new(
        settings, &(GuestSink){ NULL, write_result, warn, &job, NULL, name_container });
    if (request_names(&job, sessions, start_us, &job.fault))
        guest_sessions_finish(sessions);
    guest_sessions_free(sessions);

    g_mutex_clear(&job.lock);
    result->unnamed = g_hash_table_size(unnamed);
    if (job.fault)
        g_propagate_error(error, job.fault);
    return !job.fault;
}
