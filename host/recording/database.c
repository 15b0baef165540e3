#include "host/recording/database.h"

#include "host/recording/format.h"
#include "host/recording/recording.h"
#include "host/recording/vfs.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

extern const char schema_sql[];

enum {
    BUSY_TIMEOUT_MS = 5000
};

#define MAKE_ONE HINT "make one with 'virtprof record', or from a trace with 'virtprof import'"
#define GET_RIGHTS HINT "a recording is its maker's alone: use sudo, or chmod it"

// Whether the file is shorter than SQLite's header says.
static bool is_cut_short(const char *path)
{
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return false;
    uint8_t header[100];
    ssize_t got = read(fd, header, sizeof(header));
    off_t size = lseek(fd, 0, SEEK_END);
    close(fd);

    static const char magic[] = "SQLite format 3";
    if (got < (ssize_t)sizeof(magic) || memcmp(header, magic, sizeof(magic)) != 0)
        return false;
    if (got < (ssize_t)sizeof(header))
        return true;
    uint32_t pages;
    memcpy(&pages, header + 28, sizeof(pages));
    return size < (off_t)GUINT32_FROM_BE(pages) * (header[16] << 8 | header[17] << 16);
}

bool database_fail(sqlite3 *database, const char *path, GError **error)
{
    int code = sqlite3_errcode(database);
    if ((code == SQLITE_CORRUPT || code == SQLITE_NOTADB) && is_cut_short(path))
        g_set_error(error, RECORDING_ERROR, RECORDING_ERROR_FAILED,
                    "%s is truncated" HINT "copy it again from where it was recorded", path);
    else if (code == SQLITE_CORRUPT)
        g_set_error(error, RECORDING_ERROR, RECORDING_ERROR_FAILED,
                    "%s is corrupt" HINT "copy it again from where it was recorded", path);
    else if (code == SQLITE_NOTADB)
        g_set_error(error, RECORDING_ERROR, RECORDING_ERROR_FOREIGN,
                    "%s is not a virtprof recording" MAKE_ONE, path);
    else if (code == SQLITE_BUSY)
        g_set_error(error, RECORDING_ERROR, RECORDING_ERROR_FAILED,
                    "%s is being changed by another program" HINT "try again when it is done",
                    path);
    else
        g_set_error(error, RECORDING_ERROR,
                    code == SQLITE_FULL ? RECORDING_ERROR_UNWRITTEN : RECORDING_ERROR_FAILED,
                    "%s: %s", path, sqlite3_errmsg(database));
    return false;
}

static Place *find_file(const char *path, bool to_change, GError **error)
{
    g_autoptr(GError) fault = NULL;
    Place *place = place_find(path, to_change ? PLACE_TO_WRITE : PLACE_TO_READ, &fault);
    if (!place)
        g_set_error(error, RECORDING_ERROR, RECORDING_ERROR_FAILED, "%s%s", fault->message,
                    g_error_matches(fault, G_FILE_ERROR, G_FILE_ERROR_NOENT)   ? MAKE_ONE
                    : g_error_matches(fault, G_FILE_ERROR, G_FILE_ERROR_ACCES) ? GET_RIGHTS
                                                                               : "");
    return place;
}

static bool check_file(const Place *place, bool to_change, GError **error)
{
    struct stat status = { 0 };
    bool is_stream = place->type && !S_ISREG(place->type) && !S_ISDIR(place->type);
    if (!is_stream && !(folder_stat(place->folder, place->name, &status) &&
                        folder_allows(place->folder, place->name, R_OK | (to_change ? W_OK : 0)))) {
        g_set_error(error, RECORDING_ERROR, RECORDING_ERROR_FAILED, "cannot open %s: %s%s",
                    place->path, g_strerror(errno),
                    errno == ENOENT   ? MAKE_ONE
                    : errno == EMLINK ? HINT "another user could have linked it there; use a copy"
                                      : GET_RIGHTS);
        return false;
    }
    if (S_ISREG(status.st_mode) && status.st_size > 0)
        return true;
    g_set_error(error, RECORDING_ERROR,
                is_stream ? RECORDING_ERROR_FOREIGN : RECORDING_ERROR_FAILED,
                "%s is %s, not a virtprof recording" MAKE_ONE, place->path,
                is_stream                 ? "a pipe or a device"
                : S_ISDIR(status.st_mode) ? "a folder"
                                          : "empty");
    return false;
}

static void harden(sqlite3 *database)
{
    sqlite3_busy_timeout(database, BUSY_TIMEOUT_MS);
    sqlite3_db_config(database, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
    sqlite3_db_config(database, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    sqlite3_db_config(database, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
    sqlite3_db_config(database, SQLITE_DBCONFIG_ENABLE_FTS3_TOKENIZER, 0, NULL);
    sqlite3_limit(database, SQLITE_LIMIT_ATTACHED, 0);
}

static int begin(const Place *place, const char *options, const char *sql, sqlite3 **database)
{
    g_clear_pointer(database, sqlite3_close);
    int status = vfs_open(place, options, database);
    if (status != SQLITE_OK)
        return status;
    harden(*database);
    return sqlite3_exec(*database, sql, NULL, NULL, NULL);
}

#define BEGIN_READING "PRAGMA cell_size_check = ON; BEGIN; SELECT 1 FROM sqlite_schema LIMIT 1"

// A recording that was killed is still in WAL mode, where SQLite wants to make files beside it even
// to read. In a folder that we cannot write to, we do without them, and without locks.
static int begin_reading(const Place *place, sqlite3 **database)
{
    int status = begin(place, "mode=ro", BEGIN_READING, database);
    if (status != SQLITE_CANTOPEN && status != SQLITE_READONLY && status != SQLITE_IOERR)
        return status;
    status = begin(place, "mode=ro&vfs=unix-none", "PRAGMA locking_mode = EXCLUSIVE;" BEGIN_READING,
                   database);
    return status == SQLITE_OK ? status
                               : begin(place, "mode=ro&immutable=1", BEGIN_READING, database);
}

// A reader of a database in memory would hold up its writer, so it reads a copy.
static int copy_from_memory(const char *location, sqlite3 **database)
{
    g_autoptr(sqlite3) shared = NULL;
    int status = sqlite3_open_v2(":memory:", database, SQLITE_OPEN_READWRITE, NULL);
    if (status == SQLITE_OK)
        status = sqlite3_open_v2(location, &shared, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI, NULL);
    if (status != SQLITE_OK)
        return status;
    sqlite3_busy_timeout(shared, BUSY_TIMEOUT_MS);
    sqlite3_backup *backup = sqlite3_backup_init(*database, "main", shared, "main");
    if (!backup)
        return sqlite3_errcode(*database);
    status = sqlite3_backup_step(backup, -1);
    sqlite3_backup_finish(backup);
    harden(*database);
    return status == SQLITE_DONE ? SQLITE_OK : status;
}

static bool read_number(sqlite3 *database, const char *sql, int *number)
{
    sqlite3_stmt *query = NULL;
    if (sqlite3_prepare_v2(database, sql, -1, &query, NULL) != SQLITE_OK)
        return false;
    *number = sqlite3_step(query) == SQLITE_ROW ? sqlite3_column_int(query, 0) : 0;
    return sqlite3_finalize(query) == SQLITE_OK;
}

static bool check_format(sqlite3 *database, const char *path, GError **error)
{
    int application, version, programs;
    // What has no page is a view, a trigger or a virtual table: the file's own code, which need
    // never end.
    if (!read_number(database, "PRAGMA application_id", &application) ||
        !read_number(database, "PRAGMA user_version", &version) ||
        !read_number(database, "SELECT count(*) FROM sqlite_schema WHERE rootpage = 0", &programs))
        return database_fail(database, path, error);

    if (application != FORMAT_APPLICATION_ID || programs)
        g_set_error(error, RECORDING_ERROR, RECORDING_ERROR_FAILED,
                    "%s is a SQLite database, but not a virtprof recording" MAKE_ONE, path);
    else if (version > FORMAT_VERSION)
        g_set_error(error, RECORDING_ERROR, RECORDING_ERROR_FAILED,
                    "%s is in format %d, which is newer than this virtprof's (%d)" HINT
                    "read it with the virtprof that made it, or a later one",
                    path, version, FORMAT_VERSION);
    else
        return true;
    return false;
}

int database_lay_out(sqlite3 *database)
{
    g_autofree char *sql = g_strdup_printf(
        "PRAGMA synchronous = OFF; BEGIN; PRAGMA application_id = %d; PRAGMA user_version = %d;"
        "%s COMMIT;",
        FORMAT_APPLICATION_ID, FORMAT_VERSION, schema_sql);
    return sqlite3_exec(database, sql, NULL, NULL, NULL);
}

sqlite3 *database_new(void)
{
    sqlite3 *database = NULL;
    sqlite3_open_v2(":memory:", &database, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL);
    database_lay_out(database);
    harden(database);
    return database;
}

static GRWLock opening;

GRWLockWriterLocker *database_bar_opening(void)
{
    return g_rw_lock_writer_locker_new(&opening);
}

sqlite3 *database_open(const char *path, bool to_change, Place **place, GError **error)
{
    g_autoptr(GRWLockReaderLocker) locker = g_rw_lock_reader_locker_new(&opening);
    bool is_in_memory = g_str_has_prefix(path, MEMORY_LOCATION_PREFIX);
    if (!is_in_memory &&
        !((*place = find_file(path, to_change, error)) && check_file(*place, to_change, error)))
        return NULL;

    g_autoptr(sqlite3) database = NULL;
    int status = is_in_memory ? copy_from_memory(path, &database)
                 : to_change  ? begin(*place, "mode=rw", "BEGIN IMMEDIATE", &database)
                              : begin_reading(*place, &database);
    if (status != SQLITE_OK) {
        database_fail(database, path, error);
        return NULL;
    }
    return check_format(database, path, error) ? g_steal_pointer(&database) : NULL;
}

sqlite3 *database_copy(sqlite3 *source, const Place *place, GError **error)
{
    static const char no_journal[] = "PRAGMA journal_mode = OFF";
    g_autoptr(sqlite3) copy = NULL;
    vfs_open(place, "", &copy);
    sqlite3_exec(copy, no_journal, NULL, NULL, NULL);
    sqlite3_backup *backup = sqlite3_backup_init(copy, "main", source, "main");
    int status = backup ? sqlite3_backup_step(backup, -1) : sqlite3_errcode(copy);
    sqlite3_backup_finish(backup);
    // The copy has taken on the source's kind of journal.
    if (status == SQLITE_DONE)
        status = sqlite3_exec(copy, no_journal, NULL, NULL, NULL);
    if (status == SQLITE_OK)
        return g_steal_pointer(&copy);
    g_set_error(error, RECORDING_ERROR, RECORDING_ERROR_FAILED, "cannot write %s: %s", place->path,
                sqlite3_errstr(status));
    return NULL;
}
