#include "host/collect/nets/links.h"

#include "host/collect/source.h"

#include <errno.h>
#include <glib-unix.h>
#include <libmnl/libmnl.h>
#include <linux/if_link.h>
#include <linux/net_namespace.h>
#include <linux/rtnetlink.h>

enum {
    MESSAGE_BYTES = 32768,
    REQUEST_BYTES = 128,
    EVENT_BUFFER_BYTES = 4 << 20
};

typedef struct nlmsghdr Message;

struct Links {
    struct mnl_socket *requests;
    struct mnl_socket *events;
    unsigned watch;
    GHashTable *table;
    LinkFunc *func;
    void *data;
};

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

static const struct nlattr *find_attribute(const Message *message, size_t header_size, int type)
{
    return find_between(mnl_nlmsg_get_payload_offset(message, header_size),
                        mnl_nlmsg_get_payload_tail(message), type);
}

static const struct nlattr *find_link_attribute(const Message *message, int type)
{
    return find_attribute(message, sizeof(struct ifinfomsg), type);
}

static bool find_kind(const Message *message, LinkKind *kind)
{
    static const struct {
        const char *driver;
        LinkKind kind;
    } kinds[] = {
        { "tun", LINK_TAP },   { "macvtap", LINK_MACVTAP }, { "ipvtap", LINK_MACVTAP },
        { "veth", LINK_VETH }, { "netkit", LINK_VETH },
    };
    const struct nlattr *info = find_link_attribute(message, IFLA_LINKINFO);
    const struct nlattr *driver =
        info ? find_between(mnl_attr_get_payload(info), mnl_attr_next(info), IFLA_INFO_KIND) : NULL;
    for (size_t i = 0; driver && i < G_N_ELEMENTS(kinds); i++) {
        if (g_str_equal(mnl_attr_get_str(driver), kinds[i].driver)) {
            *kind = kinds[i].kind;
            return true;
        }
    }
    return false;
}

// What the host sends into a tap or a veth, the tenant receives. A macvtap is the tenant's own end.
static void set_counters(Link *link, const struct nlattr *attribute)
{
    if (!attribute)
        return;
    struct rtnl_link_stats64 host = { 0 };
    memcpy(&host, mnl_attr_get_payload(attribute),
           MIN(sizeof host, mnl_attr_get_payload_len(attribute)));
    if (link->kind == LINK_MACVTAP)
        link->counters = (LinkCounters){ host.rx_bytes,   host.tx_bytes,   host.rx_packets,
                                         host.tx_packets, host.rx_dropped, host.tx_dropped };
    else
        link->counters = (LinkCounters){ host.tx_bytes,   host.rx_bytes,   host.tx_packets,
                                         host.rx_packets, host.tx_dropped, host.rx_dropped };
}

static int on_link(const Message *message, void *data)
{
    Links *links = data;
    const struct ifinfomsg *header = mnl_nlmsg_get_payload(message);
    const struct nlattr *name = find_link_attribute(message, IFLA_IFNAME);
    LinkKind kind = LINK_TAP;
    // A bridge tells of its ports in the same messages, under a family of its own.
    if (header->ifi_family != AF_UNSPEC || !name || !find_kind(message, &kind))
        return MNL_CB_OK;

    Link *link = g_hash_table_lookup(links->table, GINT_TO_POINTER(header->ifi_index));
    if (!link) {
        link = g_new(Link, 1);
        *link = (Link){ .ifindex = (unsigned)header->ifi_index, kind, .peer_namespace = -1 };
        g_hash_table_insert(links->table, GINT_TO_POINTER(header->ifi_index), link);
    }
    g_strlcpy(link->name, mnl_attr_get_str(name), sizeof link->name);
    link->is_removed = message->nlmsg_type == RTM_DELLINK;
    if (link->is_removed) {
        set_counters(link, find_link_attribute(message, IFLA_STATS64));
        return MNL_CB_OK;
    }
    const struct nlattr *peer = find_link_attribute(message, IFLA_LINK_NETNSID);
    link->peer_namespace = peer ? (int)mnl_attr_get_u32(peer) : -1;
    links->func(link, links->data);
    return MNL_CB_OK;
}

static void *start_request(char *buffer, uint16_t type, uint16_t flags, size_t header_size)
{
    Message *request = mnl_nlmsg_put_header(buffer);
    request->nlmsg_type = type;
    request->nlmsg_flags = NLM_F_REQUEST | flags;
    return mnl_nlmsg_put_extra_header(request, header_size);
}

// The kernel has queued its answer by the time that a send or receive returns, so this never waits.
static void ask(Links *links, const char *request, mnl_cb_t func, void *data)
{
    if (mnl_socket_sendto(links->requests, request, ((const Message *)request)->nlmsg_len) < 0)
        return;
    _Alignas(Message) char buffer[MESSAGE_BYTES];
    for (int size; (size = (int)mnl_socket_recvfrom(links->requests, buffer, sizeof buffer)) > 0;) {
        // Unlike mnl_cb_run(), this goes on when a link changes during a dump.
        for (const Message *message = (const Message *)buffer; mnl_nlmsg_ok(message, size);
             message = mnl_nlmsg_next(message, &size)) {
            if (message->nlmsg_type >= NLMSG_MIN_TYPE)
                func(message, data);
        }
    }
}

static void list_links(Links *links)
{
    _Alignas(Message) char request[REQUEST_BYTES];
    start_request(request, RTM_GETLINK, NLM_F_DUMP, sizeof(struct ifinfomsg));
    mnl_attr_put_u32((Message *)request, IFLA_EXT_MASK, RTEXT_FILTER_SKIP_STATS);
    ask(links, request, on_link, links);
}

static void presume_removed(void *ifindex G_GNUC_UNUSED, void *value, void *data G_GNUC_UNUSED)
{
    Link *link = value;
    link->is_removed = true;
}

static gboolean on_events(int fd G_GNUC_UNUSED, GIOCondition condition G_GNUC_UNUSED, void *data)
{
    Links *links = data;
    _Alignas(Message) char buffer[MESSAGE_BYTES];
    ssize_t size = 0;
    while ((size = mnl_socket_recvfrom(links->events, buffer, sizeof buffer)) > 0)
        mnl_cb_run(buffer, (size_t)size, 0, 0, on_link, links);
    if (size < 0 && errno == ENOBUFS) {
        g_hash_table_foreach(links->table, presume_removed, NULL);
        list_links(links);
    }
    return G_SOURCE_CONTINUE;
}

static struct mnl_socket *open_socket(unsigned groups)
{
    struct mnl_socket *socket = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (socket && mnl_socket_bind(socket, groups, MNL_SOCKET_AUTOPID) != 0)
        g_clear_pointer(&socket, mnl_socket_close);
    return socket;
}

Links *links_new(LinkFunc *func, void *data, GError **error)
{
    Links *links = g_new0(Links, 1);
    links->table = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    links->func = func;
    links->data = data;
    links->requests = open_socket(0);
    links->events = open_socket(RTMGRP_LINK);
    if (!links->requests || !links->events) {
        g_set_error(error, COLLECT_ERROR, 0,
                    "networks are not measured: rtnetlink: %s" HINT
                    "allow AF_NETLINK sockets, or pass --without nets",
                    g_strerror(errno));
        links_free(links);
        return NULL;
    }
    int fd = mnl_socket_get_fd(links->events);
    setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &(int){ EVENT_BUFFER_BYTES }, sizeof(int));
    links->watch = g_unix_fd_add(fd, G_IO_IN | G_IO_ERR, on_events, links);
    list_links(links);
    return links;
}

void links_free(Links *links)
{
    g_clear_handle_id(&links->watch, g_source_remove);
    g_clear_pointer(&links->requests, mnl_socket_close);
    g_clear_pointer(&links->events, mnl_socket_close);
    g_hash_table_unref(links->table);
    g_free(links);
}

GHashTable *links_table(const Links *links)
{
    return links->table;
}

static int on_counters(const Message *message, void *data)
{
    const Links *links = data;
    const struct if_stats_msg *header = mnl_nlmsg_get_payload(message);
    Link *link = g_hash_table_lookup(links->table, GUINT_TO_POINTER(header->ifindex));
    if (link)
        set_counters(link, find_attribute(message, sizeof *header, IFLA_STATS_LINK_64));
    return MNL_CB_OK;
}

void links_read_counters(Links *links)
{
    on_events(-1, G_IO_IN, links);
    if (g_hash_table_size(links->table) == 0)
        return;
    _Alignas(Message) char request[REQUEST_BYTES];
    struct if_stats_msg *header = start_request(request, RTM_GETSTATS, NLM_F_DUMP, sizeof *header);
    header->filter_mask = IFLA_STATS_FILTER_BIT(IFLA_STATS_LINK_64);
    ask(links, request, on_counters, links);
}

static int on_namespace(const Message *message, void *data)
{
    const struct nlattr *id = find_attribute(message, sizeof(struct rtgenmsg), NETNSA_NSID);
    if (id)
        *(int *)data = (int)mnl_attr_get_u32(id);
    return MNL_CB_OK;
}

int links_find_namespace(Links *links, pid_t host_tid)
{
    _Alignas(Message) char request[REQUEST_BYTES];
    start_request(request, RTM_GETNSID, 0, sizeof(struct rtgenmsg));
    mnl_attr_put_u32((Message *)request, NETNSA_PID, (uint32_t)host_tid);
    int id = -1;
    ask(links, request, on_namespace, &id);
    return id;
}
