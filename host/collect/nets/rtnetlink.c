#include "host/collect/nets/rtnetlink.h"

#include <errno.h>
#include <linux/net_namespace.h>

enum {
    MESSAGE_BYTES = 32768,
    REQUEST_BYTES = 128,
};

struct LinkDump {
    struct mnl_socket *socket;
    GPtrArray *messages;
};

struct mnl_socket *rtnetlink_open(unsigned groups)
{
    struct mnl_socket *socket = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (socket && mnl_socket_bind(socket, groups, MNL_SOCKET_AUTOPID) != 0)
        g_clear_pointer(&socket, mnl_socket_close);
    return socket;
}

// After a loss it goes on to the end of the queue, so that no older event follows a new list.
bool rtnetlink_receive(struct mnl_socket *socket, mnl_cb_t func, void *data)
{
    _Alignas(Message) char buffer[MESSAGE_BYTES];
    for (bool is_whole = true;;) {
        int size = (int)mnl_socket_recvfrom(socket, buffer, sizeof buffer);
        if (size == 0 || (size < 0 && errno != ENOBUFS))
            return is_whole;
        is_whole &= size > 0;
        // Unlike mnl_cb_run(), this goes on when a link changes during a dump.
        for (const Message *message = (const Message *)buffer; mnl_nlmsg_ok(message, size);
             message = mnl_nlmsg_next(message, &size)) {
            if (message->nlmsg_type >= NLMSG_MIN_TYPE)
                func(message, data);
        }
    }
}

static const struct nlattr *find_between(const void *start, const void *end, int type)
{
    for (const struct nlattr *attribute = start;
         mnl_attr_ok(attribute, (int)((const char *)end - (const char *)attribute));
         attribute = mnl_attr_next(attribute)) {
        if (mnl_attr_get_type(attribute) == type)
            return attribute;
    }
    return NULL;
}

const struct nlattr *rtnetlink_find(const Message *message, size_t header_size, int type)
{
    return find_between(mnl_nlmsg_get_payload_offset(message, header_size),
                        mnl_nlmsg_get_payload_tail(message), type);
}

const struct nlattr *rtnetlink_find_nested(const struct nlattr *parent, int type)
{
    return find_between(mnl_attr_get_payload(parent), mnl_attr_next(parent), type);
}

static Message *start_request(char *buffer, uint16_t type, uint16_t flags, size_t header_size)
{
    Message *request = mnl_nlmsg_put_header(buffer);
    request->nlmsg_type = type;
    request->nlmsg_flags = NLM_F_REQUEST | flags;
    mnl_nlmsg_put_extra_header(request, header_size);
    return request;
}

// The kernel has queued its answer by the time that a send or receive returns.
static void ask(struct mnl_socket *socket, const Message *request, mnl_cb_t func, void *data)
{
    if (mnl_socket_sendto(socket, request, request->nlmsg_len) >= 0)
        rtnetlink_receive(socket, func, data);
}

static int on_namespace(const Message *message, void *data)
{
    const struct nlattr *id = rtnetlink_find(message, sizeof(struct rtgenmsg), NETNSA_NSID);
    if (id)
        *(int *)data = (int)mnl_attr_get_u32(id);
    return MNL_CB_OK;
}

int rtnetlink_find_namespace(struct mnl_socket *socket, pid_t host_tid)
{
    _Alignas(Message) char buffer[REQUEST_BYTES];
    Message *request = start_request(buffer, RTM_GETNSID, 0, sizeof(struct rtgenmsg));
    mnl_attr_put_u32(request, NETNSA_PID, (uint32_t)host_tid);
    int id = -1;
    ask(socket, request, on_namespace, &id);
    return id;
}

LinkDump *link_dump_new(void)
{
    struct mnl_socket *socket = rtnetlink_open(0);
    if (!socket)
        return NULL;
    LinkDump *dump = g_new(LinkDump, 1);
    *dump = (LinkDump){ socket, g_ptr_array_new_with_free_func(g_free) };
    return dump;
}

static int keep(const Message *message, void *messages)
{
    g_ptr_array_add(messages, g_memdup2(message, message->nlmsg_len));
    return MNL_CB_OK;
}

void link_dump_run(void *data)
{
    const LinkDump *dump = data;
    _Alignas(Message) char buffer[REQUEST_BYTES];
    Message *request = start_request(buffer, RTM_GETLINK, NLM_F_DUMP, sizeof(struct ifinfomsg));
    mnl_attr_put_u32(request, IFLA_EXT_MASK, RTEXT_FILTER_SKIP_STATS);
    ask(dump->socket, request, keep, dump->messages);
}

void link_dump_visit(const LinkDump *dump, mnl_cb_t func, void *data)
{
    for (unsigned i = 0; i < dump->messages->len; i++)
        func(dump->messages->pdata[i], data);
}

void link_dump_free(void *data)
{
    LinkDump *dump = data;
    mnl_socket_close(dump->socket);
    g_ptr_array_unref(dump->messages);
    g_free(dump);
}
