#include "host/guests/access/files.h"

#include "base/child.h"
#include "host/guests/access/access_options.h"
#include "host/guests/access/reader.h"
#include "host/recording/error.h"

#include <errno.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    MAX_LIST_BYTES = 4 << 20
};

struct GuestFiles {
    pid_t child;
    int socket;
    int cancel_fd;
    int patience_s;
    int64_t deadline_us;
    GError *fault;
    ReaderReply reply;
};

// Where the bytes of a reply go: to the text if there is one, else to the descriptor.
typedef struct {
    GString *text;
    int fd;
} Target;

static int64_t lose(GuestFiles *files, int code, const char *format, ...) G_GNUC_PRINTF(3, 4);

static int64_t lose(GuestFiles *files, int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    files->fault = g_error_new_valist(GUEST_ERROR, code, format, arguments);
    va_end(arguments);
    return -1;
}

// The number of bytes that the next reply carries, or -1.
static ssize_t receive(GuestFiles *files)
{
    struct pollfd waits[] = { { files->socket, POLLIN }, { files->cancel_fd, POLLIN } };
    int ready = TEMP_FAILURE_RETRY(poll(waits, 2, files->patience_s * 1000));
    if (waits[1].revents)
        return lose(files, GUEST_ERROR_SILENT, "the reading of its files was called off");
    if (ready <= 0)
        return lose(files, GUEST_ERROR_SILENT,
                    "no answer for %d s: it is paused, overloaded or out of reach" HINT
                    "once it answers, `virtprof symbolize` can add its names",
                    files->patience_s);
    if (g_get_monotonic_time() > files->deadline_us)
        return lose(files, GUEST_ERROR_SILENT, "its files took more than %d minutes to read",
                    GUEST_MAX_READ_S / 60);
    ssize_t size = read(files->socket, &files->reply, sizeof files->reply);
    if (size <= 0)
        return lose(files, GUEST_ERROR_LOST, "the process that read its files has ended");
    return size - (ssize_t)offsetof(ReaderReply, bytes);
}

static int64_t take_replies(GuestFiles *files, Target target)
{
    int write_errno = 0;
    ssize_t size;
    while ((size = receive(files)) > 0) {
        if (target.text)
            g_string_append_len(target.text, files->reply.bytes, size);
        else if (write(target.fd, files->reply.bytes, size) != size)
            write_errno = ENOMEM;
    }
    int64_t result = write_errno ? -write_errno : files->reply.result;
    if (size == 0 && (result == -ENOTCONN || result == -ECONNABORTED))
        return lose(files, GUEST_ERROR_LOST, "the connection to it was lost: it may be rebooting");
    return size < 0 ? -1 : result;
}

static void explain(GuestFiles *files, int code, const char *path, int64_t max_size, GError **error)
{
    if (files->fault)
        g_propagate_error(error, g_error_copy(files->fault));
    else if (code == EFBIG)
        g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_FAILED,
                    "%s is larger than the limit of %" G_GINT64_FORMAT " KiB", path,
                    max_size / 1024);
    else if (code == EILSEQ)
        g_set_error(
            error, GUEST_ERROR, GUEST_ERROR_CHANGED,
            "%s gives no names: its size or time is not that of the file that was sampled" HINT
            "give `symbolize` a root with that file; a copy must keep its time, as with `cp -p`",
            path);
    else
        g_set_error(error, G_FILE_ERROR, g_file_error_from_errno(code), "%s: %s", path,
                    code == EBADFD ? "not a regular file" : g_strerror(code));
}

// Puts PATH into the request. The result is negative on failure.
static int64_t ask(GuestFiles *files, ReaderRequest *request, const char *path, Target target,
                   GError **error)
{
    int64_t result = -ENAMETOOLONG;
    if (g_strlcpy(request->path, path, sizeof request->path) < sizeof request->path &&
        !files->fault) {
        send(files->socket, request, sizeof *request, MSG_NOSIGNAL);
        result = take_replies(files, target);
    }
    if (result < 0)
        explain(files, (int)-result, path, request->max_size, error);
    return result;
}

GuestFiles *guest_files_new(int directory_fd, const char *directory, int patience_s, int cancel_fd,
                            GError **error)
{
    g_autoptr(GuestFiles) files = g_new0(GuestFiles, 1);
    files->socket = -1;
    files->cancel_fd = cancel_fd;
    files->patience_s = patience_s;
    guest_files_begin_job(files);
    ChildCommand command = { (const char *[]){ READER_NAME, directory, NULL }, .is_self = true,
                             .extra_fd = MAX(directory_fd, 0) };
    files->child = child_start_with_socket(command, SOCK_SEQPACKET, &files->socket, error);
    if (files->child < 0)
        return NULL;

    int64_t result = take_replies(files, (Target){ .fd = -1 });
    if (result < 0) {
        explain(files, (int)-result, directory, 0, error);
        return NULL;
    }
    files->patience_s = MIN(patience_s, GUEST_STALL_S);
    return g_steal_pointer(&files);
}

void guest_files_free(GuestFiles *files)
{
    if (!files)
        return;
    if (files->socket >= 0)
        close(files->socket);
    child_end(files->child);
    g_clear_error(&files->fault);
    g_free(files);
}

void guest_files_begin_job(GuestFiles *files)
{
    files->deadline_us = g_get_monotonic_time() + GUEST_MAX_READ_S * G_TIME_SPAN_SECOND;
}

const GError *guest_files_fault(const GuestFiles *files)
{
    return files->fault;
}

int64_t guest_files_size(GuestFiles *files, const char *path)
{
    int64_t size = ask(files, &(ReaderRequest){ READER_SIZE }, path, (Target){ .fd = -1 }, NULL);
    return MAX(size, -1);
}

static char *read_text(GuestFiles *files, ReaderVerb verb, const char *path, size_t max_size,
                       GError **error)
{
    GString *text = g_string_new(NULL);
    ReaderRequest request = { verb, (int64_t)max_size };
    return g_string_free(text, ask(files, &request, path, (Target){ text }, error) < 0);
}

char *guest_files_read(GuestFiles *files, const char *path, size_t max_size, GError **error)
{
    return read_text(files, READER_READ, path, max_size, error);
}

char *guest_files_read_often(GuestFiles *files, const char *path, size_t max_size)
{
    return read_text(files, READER_READ_OFTEN, path, max_size, NULL);
}

char **guest_files_list(GuestFiles *files, const char *path, GError **error)
{
    g_autofree char *names = read_text(files, READER_LIST, path, MAX_LIST_BYTES, error);
    if (names && *names)
        names[strlen(names) - 1] = '\0';
    return names ? g_strsplit(names, "/", 0) : NULL;
}

char *guest_files_find_container(GuestFiles *files, const char *id)
{
    return read_text(files, READER_CONTAINER, id, 0, NULL);
}

static int fetch(GuestFiles *files, ReaderRequest *request, const char *path, GError **error)
{
    int fd = memfd_create("guest-file", MFD_CLOEXEC);
    if (fd < 0) {
        g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_FAILED, "%s: %s", path, g_strerror(errno));
        return -1;
    }
    if (ask(files, request, path, (Target){ .fd = fd }, error) < 0) {
        close(fd);
        return -1;
    }
    lseek(fd, 0, SEEK_SET);
    return fd;
}

int guest_files_fetch(GuestFiles *files, const char *path, size_t max_size, GError **error)
{
    return fetch(files, &(ReaderRequest){ READER_READ, (int64_t)max_size }, path, error);
}

int guest_files_fetch_stamped(GuestFiles *files, const char *path, GuestStamp stamp, GError **error)
{
    return fetch(files, &(ReaderRequest){ READER_READ_STAMPED, GUEST_MAX_FILE_BYTES, stamp }, path,
                 error);
}

static bool read_stamp(GuestFiles *files, ReaderVerb verb, const char *path, GuestStamp *stamp,
                       GError **error)
{
    if (ask(files, &(ReaderRequest){ verb }, path, (Target){ .fd = -1 }, error) < 0)
        return false;
    *stamp = files->reply.stamp;
    return true;
}

bool guest_files_stamp(GuestFiles *files, const char *path, GuestStamp *stamp, GError **error)
{
    return read_stamp(files, READER_STAMP, path, stamp, error);
}

bool guest_files_stamp_no_link(GuestFiles *files, const char *path, GuestStamp *stamp)
{
    return read_stamp(files, READER_STAMP_NO_LINK, path, stamp, NULL);
}
