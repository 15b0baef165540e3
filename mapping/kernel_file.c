#include "mapping/kernel_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mount.h>
#include <unistd.h>

enum {
    MAX_FILE_BYTES = 16 << 20
};

// Opens the path that a variadic function was given.
#define OPEN_FORMATTED(format)                                                                     \
    ({                                                                                             \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        int opened = open_formatted(format, arguments);                                            \
        va_end(arguments);                                                                         \
        opened;                                                                                    \
    })

G_GNUC_PRINTF(1, 0) static int open_formatted(const char *format, va_list arguments)
{
    char path[PATH_MAX];
    if (g_vsnprintf(path, sizeof path, format, arguments) >= (int)sizeof path)
        return -1;
    return open(path, O_RDONLY | O_CLOEXEC);
}

static bool peek_and_close(int fd, char *buffer, size_t size)
{
    if (fd < 0)
        return false;
    ssize_t count = TEMP_FAILURE_RETRY(read(fd, buffer, size - 1));
    close(fd);
    buffer[MAX(count, 0)] = '\0';
    return count >= 0;
}

static char *read_and_close(int fd, size_t *size)
{
    if (fd < 0)
        return NULL;
    GString *text = g_string_new(NULL);
    char chunk[16384];
    ssize_t count = 0;
    do {
        count = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof chunk));
        g_string_append_len(text, chunk, MAX(count, 0));
    } while (count > 0 && text->len <= MAX_FILE_BYTES);
    close(fd);
    if (size)
        *size = text->len;
    return g_string_free(text, count != 0);
}

bool kernel_file_peek(char *buffer, size_t size, const char *path_format, ...)
{
    return peek_and_close(OPEN_FORMATTED(path_format), buffer, size);
}

char *kernel_file_read(size_t *size, const char *path_format, ...)
{
    return read_and_close(OPEN_FORMATTED(path_format), size);
}

int64_t kernel_file_number(int64_t fallback, const char *path_format, ...)
{
    char text[32];
    if (!peek_and_close(OPEN_FORMATTED(path_format), text, sizeof text))
        return fallback;
    char *end = NULL;
    int64_t number = g_ascii_strtoll(text, &end, 10);
    return end == text ? fallback : number;
}

int pid_compare(const void *a, const void *b)
{
    return *(const pid_t *)a - *(const pid_t *)b;
}

GArray *kernel_file_ids(const char *path_format, ...)
{
    GArray *ids = g_array_new(false, false, sizeof(pid_t));
    g_autofree char *text = read_and_close(OPEN_FORMATTED(path_format), NULL);
    for (char *next = text, *end = NULL; next; next = end) {
        pid_t id = (pid_t)g_ascii_strtoll(next, &end, 10);
        if (end == next)
            break;
        if (id > 0)
            g_array_append_val(ids, id);
    }
    g_array_sort(ids, pid_compare);
    return ids;
}

GArray *kernel_directory_ids(const char *path_format, ...)
{
    GArray *ids = g_array_new(false, false, sizeof(pid_t));
    va_list arguments;
    va_start(arguments, path_format);
    g_autofree char *path = g_strdup_vprintf(path_format, arguments);
    va_end(arguments);
    g_autoptr(GDir) directory = g_dir_open(path, 0, NULL);
    for (const char *name; directory && (name = g_dir_read_name(directory));) {
        pid_t id = kernel_name_number(name, "", NULL);
        if (id >= 0)
            g_array_append_val(ids, id);
    }
    g_array_sort(ids, pid_compare);
    return ids;
}

int kernel_mount_detached(const char *type, const char *const *options)
{
    int context = fsopen(type, FSOPEN_CLOEXEC), fd = -1;
    if (context < 0)
        return -1;
    while (options && *options &&
           fsconfig(context, FSCONFIG_SET_STRING, options[0], options[1], 0) == 0)
        options += 2;
    if (!(options && *options) && fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
        fd = fsmount(context, FSMOUNT_CLOEXEC,
                     MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC);
    close(context);
    return fd;
}

const char *kernel_strings_find(const char *strings, size_t size, const char *prefix)
{
    for (size_t at = 0; at < size; at += strlen(strings + at) + 1) {
        if (g_str_has_prefix(strings + at, prefix))
            return strings + at + strlen(prefix);
    }
    return NULL;
}

int kernel_name_number(const char *name, const char *prefix, const char *suffix)
{
    if (!g_str_has_prefix(name, prefix) || !g_ascii_isdigit(name[strlen(prefix)]))
        return -1;
    char *end;
    uint64_t number = g_ascii_strtoull(name + strlen(prefix), &end, 10);
    return (!suffix || g_str_equal(end, suffix)) && number <= INT_MAX ? (int)number : -1;
}

const char *kernel_text_find(const char *text, const char *key)
{
    size_t length = strlen(key);
    for (const char *line = text; line; line = strchr(line, '\n')) {
        line += *line == '\n';
        size_t gap = strncmp(line, key, length) == 0 ? strspn(line + length, ": \t") : 0;
        if (gap > 0)
            return line + length + gap;
    }
    return NULL;
}
