#include "host/guests/access/reader.h"

#include "base/child.h"
#include "mapping/container_names.h"
#include "mapping/root.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

// Over sshfs, larger reads of a file in /proc take quadratic time.
enum {
    UNSIZED_READ_BYTES = 4096
};

// Those between the root and the kept ones are closed after each request.
enum {
    SOCKET_FD,
    ROOT_FD,
    HANDLE_FD,
    FIRST_KEPT_FD = 16,
    MAX_KEPT = 8,
};

static char *kept_paths[MAX_KEPT];

static ReaderReply reply;

static void send_reply(int64_t result, size_t size)
{
    reply.result = result;
    if (send(SOCKET_FD, &reply, offsetof(ReaderReply, bytes) + size, MSG_NOSIGNAL) < 0)
        _exit(0);
}

static int64_t send_contents(int fd, int64_t claimed, int64_t max_size)
{
    size_t step = claimed > 0 ? sizeof reply.bytes : UNSIZED_READ_BYTES;
    for (int64_t total = 0;;) {
        ssize_t count = read(fd, reply.bytes, step);
        if (count <= 0)
            return count < 0 ? -errno : claimed;
        if ((total += count) > max_size)
            return -EFBIG;
        send_reply(0, count);
    }
}

// A mount may remember what it was told of a file that has been replaced since, so the guest is
// asked afresh.
static int64_t read_stamp(int fd)
{
    struct statx status;
    if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_SIZE | STATX_MTIME, &status) != 0)
        return -errno;
    reply.stamp = (GuestStamp){ (int64_t)status.stx_size, status.stx_mtime.tv_sec };
    return 0;
}

static int64_t check_stamp(int fd, GuestStamp wanted)
{
    int64_t result = read_stamp(fd);
    bool is_same = reply.stamp.size == wanted.size && reply.stamp.mtime_s == wanted.mtime_s;
    return result < 0 || is_same ? result : -EILSEQ;
}

static int64_t send_stamped(int fd, const ReaderRequest *request)
{
    int64_t result = check_stamp(fd, request->stamp);
    if (result >= 0)
        result = send_contents(fd, request->stamp.size, request->max_size);
    return result < 0 ? result : check_stamp(fd, request->stamp);
}

static void keep_open(int fd, const char *path)
{
    for (int i = 0; i < MAX_KEPT; i++) {
        if (!kept_paths[i] && dup2(fd, FIRST_KEPT_FD + i) >= 0) {
            kept_paths[i] = g_strdup(path);
            return;
        }
    }
}

// Over sshfs this is one round trip, where opening, reading to the end and closing are five. Such
// a file is made whole when it is read from its start, so a short read is its end. One that no
// longer answers, as after a mount has reconnected, is no longer kept.
static int64_t send_kept(int index, int64_t max_size)
{
    for (off_t total = 0; total <= max_size; total += UNSIZED_READ_BYTES) {
        ssize_t count = pread(FIRST_KEPT_FD + index, reply.bytes, UNSIZED_READ_BYTES, total);
        if (count < 0 && !total)
            g_clear_pointer(&kept_paths[index], g_free);
        if (count < 0)
            return total ? -errno : 0;
        if (count)
            send_reply(0, count);
        if (count < UNSIZED_READ_BYTES)
            return 0;
    }
    return -EFBIG;
}

// Merely opening a device or a FIFO has effects, so the file is looked at first.
static int64_t serve_file(const ReaderRequest *request)
{
    struct stat status;
    int no_link = request->verb == READER_STAMP_NO_LINK ? O_NOFOLLOW : 0;
    if (open_within(ROOT_FD, request->path, O_PATH | no_link) != HANDLE_FD ||
        fstat(HANDLE_FD, &status) != 0)
        return -errno;
    if (!S_ISREG(status.st_mode))
        return -EBADFD;
    if (request->verb == READER_SIZE)
        return status.st_size;
    if (request->verb == READER_STAMP || request->verb == READER_STAMP_NO_LINK)
        return read_stamp(HANDLE_FD);
    if (status.st_size > request->max_size)
        return -EFBIG;
    int fd = reopen(HANDLE_FD, O_RDONLY);
    if (fd < 0)
        return -errno;
    if (request->verb == READER_READ_STAMPED)
        return send_stamped(fd, request);
    int64_t result = send_contents(fd, status.st_size, request->max_size);
    // A live file shows itself by having more than it claims.
    if (request->verb == READER_READ_OFTEN && result == 0 && lseek(fd, 0, SEEK_CUR) > 0)
        keep_open(fd, request->path);
    return result;
}

static int64_t serve_list(const ReaderRequest *request)
{
    static _Alignas(struct dirent64) char entries[sizeof reply.bytes];
    int fd = open_within(ROOT_FD, request->path, O_RDONLY | O_DIRECTORY);
    if (fd < 0)
        return -errno;
    for (int64_t total = 0;;) {
        ssize_t count = getdents64(fd, entries, sizeof entries);
        if (count <= 0)
            return count < 0 ? -errno : 0;
        char *end = reply.bytes;
        for (ssize_t at = 0; at < count;) {
            const struct dirent64 *entry = (const void *)(entries + at);
            end = stpcpy(end, entry->d_name);
            *end++ = '/';
            at += entry->d_reclen;
        }
        if ((total += end - reply.bytes) > request->max_size)
            return -EFBIG;
        send_reply(0, end - reply.bytes);
    }
}

static int64_t serve_container(const ReaderRequest *request)
{
    g_autofree char *root = g_strdup_printf("/proc/self/fd/%d", ROOT_FD);
    g_autofree char *name = container_name_from_guest(root, request->path);
    if (!name)
        return -ENOENT;
    send_reply(0, stpcpy(reply.bytes, name) - reply.bytes);
    return 0;
}

static int64_t serve(const ReaderRequest *request)
{
    for (int i = 0; request->verb == READER_READ_OFTEN && i < MAX_KEPT; i++) {
        if (g_strcmp0(kept_paths[i], request->path) != 0)
            continue;
        int64_t result = send_kept(i, request->max_size);
        if (kept_paths[i])
            return result;
    }
    if (request->verb == READER_CONTAINER)
        return serve_container(request);
    return request->verb == READER_LIST ? serve_list(request) : serve_file(request);
}

static int64_t open_root(const char *directory)
{
    int directory_fd = fcntl(CHILD_EXTRA_FD, F_GETFD) < 0 ? AT_FDCWD : CHILD_EXTRA_FD;
    // Asking for the status is what waits for a mount that is still logging in.
    struct stat status;
    int fd = openat(directory_fd, directory, O_PATH | O_DIRECTORY);
    return fd < 0 || fstat(fd, &status) != 0 || dup2(fd, ROOT_FD) < 0 ? -errno : 0;
}

int reader_main(char **argv)
{
    static ReaderRequest request;
    send_reply(open_root(argv[1]), 0);
    close_range(FIRST_KEPT_FD, ~0U, 0);
    while (close_range(HANDLE_FD, FIRST_KEPT_FD - 1, 0) == 0 &&
           read(SOCKET_FD, &request, sizeof request) > 0)
        send_reply(serve(&request), 0);
    return 0;
}
