#include "mapping/libvirt_link.h"

#include "base/child.h"
#include "base/clock.h"
#include "mapping/error.h"
#include "mapping/libvirt_child.h"

#include <errno.h>
#include <glib-unix.h>
#include <poll.h>
#include <sys/socket.h>

enum {
    MOST_SENT = 8, // of each kind, and not yet answered
    MOST_MESSAGES_AT_ONCE = 64,
};

// A request costs 1, or 1 for each word of its text.
static const struct {
    double per_second;
    double burst;
} rates[LIBVIRT_REQUESTS] = {
    [LIBVIRT_DESCRIBE] = { 10, 1024 },
    [LIBVIRT_GET_JOB] = { 10, 1024 },
    [LIBVIRT_GET_DISKS] = { 10, 256 },
};

// The requests of one kind. One that hangs holds up no other kind.
typedef struct {
    GHashTable *open; // the text of each that is not yet answered, by its domain's UUID
    GQueue unsent;    // their UUIDs
    double tokens;
    int64_t filled_us;
} RequestQueue;

struct LibvirtLink {
    pid_t child;
    int fd;
    unsigned watch;
    bool is_connected;
    char *fault; // why it has broken
    int64_t daemon_cpu_ns;
    RequestQueue queues[LIBVIRT_REQUESTS];
    LibvirtFunc *func;
    void *data;
};

static unsigned count_sent(const RequestQueue *queue)
{
    return g_hash_table_size(queue->open) - queue->unsent.length;
}

static unsigned count_words(const char *text)
{
    unsigned count = 1;
    for (; *text; text++)
        count += *text == ' ';
    return count;
}

static void send_due(LibvirtLink *link, LibvirtMessageKind kind)
{
    RequestQueue *queue = &link->queues[kind];
    int64_t now_us = g_get_monotonic_time();
    double gain = rates[kind].per_second * (double)(now_us - queue->filled_us) / G_USEC_PER_SEC;
    queue->tokens = MIN(queue->tokens + gain, rates[kind].burst);
    queue->filled_us = now_us;

    while (!link->fault && queue->unsent.length && queue->tokens > 0 &&
           count_sent(queue) < MOST_SENT) {
        LibvirtMessage request = { kind };
        g_strlcpy(request.uuid, g_queue_peek_head(&queue->unsent), sizeof request.uuid);
        const char *text = g_hash_table_lookup(queue->open, request.uuid);
        if (!libvirt_message_send(link->fd, &request, text, MSG_DONTWAIT))
            return;
        g_queue_pop_head(&queue->unsent);
        queue->tokens -= count_words(text);
    }
}

static void break_link(LibvirtLink *link, const char *cause)
{
    link->fault = g_strdup(cause);
    g_clear_handle_id(&link->watch, g_source_remove);
    link->func(&(LibvirtMessage){ LIBVIRT_FAILED }, link->data);
}

static void take_message(LibvirtLink *link, const LibvirtMessage *message)
{
    link->daemon_cpu_ns = MAX(link->daemon_cpu_ns, message->daemon_cpu_ns);
    link->is_connected |= message->kind == LIBVIRT_CONNECTED;
    if (message->kind == LIBVIRT_FAILED) {
        break_link(link, message->text);
        return;
    }
    if (message->kind == LIBVIRT_DONE) {
        g_hash_table_remove(link->queues[message->request].open, message->uuid);
        send_due(link, message->request);
    }
    link->func(message, link->data);
}

static void receive(LibvirtLink *link)
{
    for (int i = 0; i < MOST_MESSAGES_AT_ONCE && !link->fault; i++) {
        g_autofree LibvirtMessage *message = libvirt_message_receive(link->fd, MSG_DONTWAIT);
        if (message)
            take_message(link, message);
        else if (errno == EAGAIN)
            return;
        // A child that ends with requests unread gives this once, ahead of its last words.
        else if (errno != ECONNRESET)
            break_link(link, "the process that asks it has ended");
    }
}

static gboolean on_readable(G_GNUC_UNUSED int fd, G_GNUC_UNUSED GIOCondition ready, void *link)
{
    receive(link);
    return G_SOURCE_CONTINUE;
}

LibvirtLink *libvirt_link_new(const char *uri, LibvirtFunc *func, void *data)
{
    LibvirtLink *link = g_new(LibvirtLink, 1);
    *link = (LibvirtLink){ .fd = -1, .func = func, .data = data };
    for (int kind = 0; kind < LIBVIRT_REQUESTS; kind++)
        link->queues[kind] = (RequestQueue){
            .open = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
            .tokens = rates[kind].burst,
        };
    ChildCommand command = { (const char *[]){ LIBVIRT_CHILD_NAME, uri, NULL }, .is_self = true };
    g_autoptr(GError) error = NULL;
    link->child = child_start_with_socket(command, SOCK_SEQPACKET, &link->fd, &error);
    if (link->child < 0)
        break_link(link, error->message);
    else
        link->watch = g_unix_fd_add(link->fd, G_IO_IN | G_IO_HUP, on_readable, link);
    return link;
}

void libvirt_link_free(LibvirtLink *link)
{
    g_clear_handle_id(&link->watch, g_source_remove);
    child_end(link->child);
    if (link->fd >= 0)
        close(link->fd);
    for (int kind = 0; kind < LIBVIRT_REQUESTS; kind++) {
        g_queue_clear(&link->queues[kind].unsent);
        g_hash_table_unref(link->queues[kind].open);
    }
    g_free(link->fault);
    g_free(link);
}

bool libvirt_link_ask(LibvirtLink *link, LibvirtMessageKind request, const char *uuid,
                      const char *text)
{
    RequestQueue *queue = &link->queues[request];
    if (g_hash_table_contains(queue->open, uuid))
        return false;
    char *key = g_strdup(uuid);
    g_hash_table_insert(queue->open, key, g_strdup(text ?: ""));
    g_queue_push_tail(&queue->unsent, key);
    send_due(link, request);
    return true;
}

void libvirt_link_refresh(LibvirtLink *link)
{
    for (int kind = 0; kind < LIBVIRT_REQUESTS; kind++)
        send_due(link, kind);
}

static bool is_answer_due(const LibvirtLink *link)
{
    bool is_due = !link->is_connected;
    for (int kind = 0; kind < LIBVIRT_REQUESTS; kind++)
        is_due |= count_sent(&link->queues[kind]) > 0;
    return is_due && !link->fault;
}

bool libvirt_link_wait(LibvirtLink *link, int timeout_ms, GError **error)
{
    int64_t deadline_us = g_get_monotonic_time() + (int64_t)timeout_ms * 1000;
    libvirt_link_refresh(link);
    while (is_answer_due(link)) {
        int left_ms = (int)((deadline_us - g_get_monotonic_time()) / 1000);
        if (left_ms < 0 || poll(&(struct pollfd){ link->fd, POLLIN }, 1, left_ms) == 0) {
            g_set_error(error, MAPPING_ERROR, 0, "libvirt did not answer within %d ms", timeout_ms);
            return false;
        }
        receive(link);
    }
    if (link->fault)
        g_set_error(error, MAPPING_ERROR, 0, "libvirt: %s", link->fault);
    return !link->fault;
}

bool libvirt_link_is_broken(const LibvirtLink *link)
{
    return link->fault;
}

LibvirtCpu libvirt_link_cpu(const LibvirtLink *link)
{
    clockid_t clock;
    bool has_child = link->child > 0 && clock_getcpuclockid(link->child, &clock) == 0;
    return (LibvirtCpu){ link->daemon_cpu_ns, has_child ? clock_now_ns(clock) : 0 };
}
