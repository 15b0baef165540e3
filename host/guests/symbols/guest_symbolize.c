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
    IS_NAMED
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

static RowId find_module(Job *job, const GuestQuestion *question, const GuestAnswer *answer)
{
    g_autofree char *key = guest_answer_module_key(question, answer);
    RowId id = GPOINTER_TO_SIZE(g_hash_table_lookup(job->modules, key));
    if (id)
        return id;
    g_autofree char *name =
        answer->module ? g_strdup(answer->module) : g_path_get_basename(answer->path);
    recording_change(
        job->recording,
        "INSERT INTO module (tenant, name, path, build_id, boot_id, file_size, file_mtime_s) "
        "SELECT tenant, :name, :path, :build_id, :boot_id, file_size, file_mtime_s "
        "FROM module WHERE id = :module",
        FIELDS(field_id("module", question->module), field_text("name", name),
               field_text("path", answer->path), field_text("build_id", answer->build_id),
               field_text("boot_id", question->boot_id)),
        &job->fault);
    id = sqlite3_last_insert_rowid(recording_database(job->recording));
    g_hash_table_insert(job->modules, g_steal_pointer(&key), GSIZE_TO_POINTER(id));
    return id;
}

static void write_answer(void *data, const GuestQuestion *question, const GuestAnswer *answer)
{
    Job *job = data;
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&job->lock);
    if (job->fault || !g_hash_table_contains(job->unnamed, GSIZE_TO_POINTER(question->frame)))
        return;
    FrameName name = { question->frame,     find_module(job, question, answer),
                       answer->file_offset, answer->function,
                       answer->inlined,     answer->is_inferred };
    if (!job->fault && frame_row_change(job->recording, &name, &job->fault) && answer->function) {
        g_hash_table_remove(job->unnamed, GSIZE_TO_POINTER(question->frame));
        job->result->named++;
    }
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
static GuestQuestion question_at(sqlite3_stmt *row, int64_t start_us)
{
    return (GuestQuestion){
        .tenant = sqlite3_column_int64(row, TENANT),
        .frame = sqlite3_column_int64(row, FRAME),
        .module = sqlite3_column_int64(row, MODULE),
        .is_kernel = sqlite3_column_int(row, IS_KERNEL),
        .address = sqlite3_column_int64(row, ADDRESS),
        .path = text_at(row, PATH),
        .file_offset = sqlite3_column_int64(row, FILE_OFFSET),
        .stamp = { sqlite3_column_int64(row, FILE_SIZE), sqlite3_column_int64(row, FILE_MTIME_S) },
        .is_named = sqlite3_column_int(row, IS_NAMED),
        .boot_id = text_at(row, BOOT_ID),
        .seen_us = start_us,
    };
}

// Frames that have a name are asked about too, so that a guest that has rebooted is always refused.
static bool ask_all(Job *job, GuestCrew *crew, int64_t start_us, GError **error)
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
            guest_crew_identify(crew, last = tenant, &identity);
        if (sqlite3_column_type(row, FRAME) == SQLITE_NULL)
            continue;
        GuestQuestion question = question_at(row, start_us);
        guest_inbox_ask(guest_visit_inbox(guest_crew_visit(crew, tenant)), &question);
        if (!question.is_named)
            g_hash_table_add(job->unnamed, GSIZE_TO_POINTER(question.frame));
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
    GuestCrew *crew = guest_crew_new(settings, &(GuestSink){ NULL, write_answer, warn, &job });
    if (ask_all(&job, crew, start_us, &job.fault))
        guest_crew_finish(crew);
    guest_crew_free(crew);

    g_mutex_clear(&job.lock);
    result->unnamed = g_hash_table_size(unnamed);
    if (job.fault)
        g_propagate_error(error, job.fault);
    return !job.fault;
}
