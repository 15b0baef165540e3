#include "mapping/kvm_events.h"

#include <errno.h>
#include <glib-unix.h>
#include <linux/netlink.h>
#include <sys/socket.h>

enum {
    KERNEL_GROUP = 1,
    BUFFER_BYTES = 1 << 20,
    MAX_EVENTS_AT_ONCE = 256
};

struct KvmEvents {
    int fd;
    unsigned watch;
    KvmEventFunc *func;
    void *data;
};

// A uevent is "ACTION@DEVICE", then "KEY=value" strings.
static const char *find_value(const char *message, size_t size, const char *key)
{
    for (const char *item = message; item < message + size; item += strlen(item) + 1) {
        if (g_str_has_prefix(item, key))
            return item + strlen(key);
    }
    return "";
}

static void handle_message(const KvmEvents *events, const char *message, size_t size)
{
    if (!g_str_equal(message, "change@/devices/virtual/misc/kvm"))
        return;
    KvmHandle handle = {
        .creator_tid = (pid_t)g_ascii_strtoll(find_value(message, size, "PID="), NULL, 10),
    };
    g_strlcpy(handle.folder, find_value(message, size, "STATS_PATH=/kvm/"), sizeof handle.folder);
    const char *event = find_value(message, size, "EVENT=");
    if (g_str_equal(event, "create"))
        events->func(KVM_VM_CREATED, &handle, events->data);
    else if (g_str_equal(event, "destroy"))
        events->func(KVM_VM_DESTROYED, &handle, events->data);
}

static gboolean on_readable(int fd, GIOCondition condition G_GNUC_UNUSED, void *data)
{
    const KvmEvents *events = data;
    for (int i = 0; i < MAX_EVENTS_AT_ONCE; i++) {
        char message[4096];
        struct sockaddr_nl sender = { 0 };
        socklen_t sender_size = sizeof sender;
        ssize_t size =
            recvfrom(fd, message, sizeof message - 1, 0, (struct sockaddr *)&sender, &sender_size);
        if (size < 0) {
            if (errno == ENOBUFS)
                events->func(KVM_EVENTS_LOST, NULL, events->data);
            break;
        }
        message[size] = '\0';
        if (sender.nl_pid == 0)
            handle_message(events, message, (size_t)size);
    }
    return G_SOURCE_CONTINUE;
}

KvmEvents *kvm_events_new(KvmEventFunc *func, void *data)
{
    int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_KOBJECT_UEVENT);
    if (fd < 0)
        return NULL;
    struct sockaddr_nl address = { .nl_family = AF_NETLINK, .nl_groups = KERNEL_GROUP };
    if (bind(fd, (struct sockaddr *)&address, sizeof address) != 0) {
        close(fd);
        return NULL;
    }
    setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &(int){ BUFFER_BYTES }, sizeof(int));

    KvmEvents *events = g_new(KvmEvents, 1);
    *events = (KvmEvents){ .fd = fd, .func = func, .data = data };
    events->watch = g_unix_fd_add(fd, G_IO_IN, on_readable, events);
    return events;
}

void kvm_events_free(KvmEvents *events)
{
    g_source_remove(events->watch);
    close(events->fd);
    g_free(events);
}
