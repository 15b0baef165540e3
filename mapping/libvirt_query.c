#include "mapping/libvirt_query.h"

#include "base/child.h"
#include "mapping/error.h"
#include "mapping/libvirt_child.h"

#include <errno.h>
#include <glib-unix.h>
#include <poll.h>
#include <sys/socket.h>

struct LibvirtQuery {
    pid_t child;
    int fd;
    unsigned watch;
    GString *answer;
    LibvirtFunc *func;
    void *data;
};

static const char *take_text(const GString *answer, size_t *offset)
{
    const char *text = answer->str + *offset;
    if (*offset + strlen(text) >= answer->len)
        return NULL;
    *offset += strlen(text) + 1;
    return text;
}

static GPtrArray *parse_answer(const GString *answer, GError **error)
{
    g_autoptr(GPtrArray) domains = g_ptr_array_new_with_free_func((GDestroyNotify)domain_free);
    size_t offset = 0;
    for (const char *xml; (xml = take_text(answer, &offset));) {
        const char *detail = take_text(answer, &offset);
        if (!detail)
            break;
        if (!*xml && !*detail)
            return g_steal_pointer(&domains);
        if (!*xml) {
            g_set_error(error, MAPPING_ERROR, 0, "libvirt: %s", detail);
            return NULL;
        }
        Domain *domain = domain_parse(xml, NULL);
        if (!domain)
            continue;
        g_strfreev(domain->addresses);
        domain->addresses = g_strsplit(detail, " ", 0);
        g_ptr_array_add(domains, domain);
    }
    g_set_error(error, MAPPING_ERROR, 0, "libvirt did not finish its answer");
    return NULL;
}

// Returns whether the answer is complete, in which case the query may have been freed.
static bool receive(LibvirtQuery *query)
{
    char chunk[65536];
    ssize_t count = TEMP_FAILURE_RETRY(read(query->fd, chunk, sizeof chunk));
    if (count > 0) {
        g_string_append_len(query->answer, chunk, count);
        return false;
    }
    g_clear_handle_id(&query->watch, g_source_remove);
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) domains = parse_answer(query->answer, &error);
    query->func(domains, error, query->data);
    return true;
}

static gboolean on_readable(int fd G_GNUC_UNUSED, GIOCondition condition G_GNUC_UNUSED, void *data)
{
    return receive(data) ? G_SOURCE_REMOVE : G_SOURCE_CONTINUE;
}

LibvirtQuery *libvirt_query_new(const char *uri, LibvirtFunc *func, void *data, GError **error)
{
    ChildCommand command = { (const char *[]){ LIBVIRT_CHILD_NAME, uri, NULL }, .is_self = true };
    int fd;
    pid_t child = child_start_with_socket(command, SOCK_STREAM, &fd, error);
    if (child < 0)
        return NULL;
    LibvirtQuery *query = g_new(LibvirtQuery, 1);
    *query = (LibvirtQuery){ child, fd, 0, g_string_new(NULL), func, data };
    query->watch = g_unix_fd_add(query->fd, G_IO_IN | G_IO_HUP, on_readable, query);
    return query;
}

void libvirt_query_free(LibvirtQuery *query)
{
    g_clear_handle_id(&query->watch, g_source_remove);
    child_end(query->child);
    close(query->fd);
    g_string_free(query->answer, true);
    g_free(query);
}

bool libvirt_query_wait(LibvirtQuery *query, int timeout_ms)
{
    int64_t deadline_us = g_get_monotonic_time() + (int64_t)timeout_ms * 1000;
    for (;;) {
        int left_ms = (int)((deadline_us - g_get_monotonic_time()) / 1000);
        int ready = poll(&(struct pollfd){ .fd = query->fd, .events = POLLIN }, 1, MAX(left_ms, 0));
        if (ready == 0)
            return false;
        if (ready > 0 && receive(query))
            return true;
    }
}
