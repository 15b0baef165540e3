#include "host/collect/nets/links.h"

#include "base/worker.h"
#include "host/collect/nets/net_dev.h"
#include "host/collect/nets/rtnetlink.h"
#include "host/collect/source.h"
#include "mapping/kernel_file.h"

#include <errno.h>
#include <glib-unix.h>
#include <sys/stat.h>

enum {
    EVENT_BUFFER_BYTES = 4 << 20
};

struct Links {
    struct mnl_socket *requests;
    struct mnl_socket *events;
    unsigned watch;
    GHashTable *table;
    LinkFunc *func;
    void *data;
    bool is_listing;
    Worker *lister;      // since a list waits for RTNL, which cannot be interrupted
    char *first_reading; // of /proc/net/dev, if it was taken before there was a list
    uint64_t reading;
};

static const struct nlattr *find_link_attribute(const Message *message, int type)
{
    return rtnetlink_find(message, sizeof(struct ifinfomsg), type);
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
    const struct nlattr *driver = info ? rtnetlink_find_nested(info, IFLA_INFO_KIND) : NULL;
    for (size_t i = 0; driver && i < G_N_ELEMENTS(kinds); i++) {
        if (g_str_equal(mnl_attr_get_str(driver), kinds[i].driver)) {
            *kind = kinds[i].kind;
            return true;
        }
    }
    return false;
}

// What the host sends into a tap or a veth, the tenant receives. A macvtap is the tenant's own end.
static LinkCounters as_tenant_sees(const Link *link, const struct rtnl_link_stats64 *host)
{
    if (link->kind == LINK_MACVTAP)
        return (LinkCounters){ host->rx_bytes,   host->tx_bytes,   host->rx_packets,
                               host->tx_packets, host->rx_dropped, host->tx_dropped };
    return (LinkCounters){ host->tx_bytes,   host->rx_bytes,   host->tx_packets,
                           host->rx_packets, host->tx_dropped, host->rx_dropped };
}

// An event may be older than the last reading, and a veth that is being removed has lost some
// counts.
void link_raise_counters(Link *link, const LinkCounters *counters)
{
    LinkCounters *own = &link->counters;
    own->rx_bytes = MAX(own->rx_bytes, counters->rx_bytes);
    own->tx_bytes = MAX(own->tx_bytes, counters->tx_bytes);
    own->rx_packets = MAX(own->rx_packets, counters->rx_packets);
    own->tx_packets = MAX(own->tx_packets, counters->tx_packets);
    own->rx_dropped = MAX(own->rx_dropped, counters->rx_dropped);
    own->tx_dropped = MAX(own->tx_dropped, counters->tx_dropped);
}

static void update_link(Link *link, const Message *message)
{
    const struct nlattr *stats = find_link_attribute(message, IFLA_STATS64);
    struct rtnl_link_stats64 host = { 0 };
    if (stats)
        memcpy(&host, mnl_attr_get_payload(stats),
               MIN(sizeof host, mnl_attr_get_payload_len(stats)));
    LinkCounters counters = as_tenant_sees(link, &host);
    link_raise_counters(link, &counters);

    const struct nlattr *namespace = find_link_attribute(message, IFLA_LINK_NETNSID);
    const struct nlattr *peer = find_link_attribute(message, IFLA_LINK);
    link->peer_namespace = namespace ? (int)mnl_attr_get_u32(namespace) : -1;
    link->peer_ifindex = peer ? mnl_attr_get_u32(peer) : link->ifindex;
    link->is_removed = message->nlmsg_type == RTM_DELLINK;
}

static int on_link(const Message *message, void *data)
{
    Links *links = data;
    const struct ifinfomsg *header = mnl_nlmsg_get_payload(message);
    const struct nlattr *name = find_link_attribute(message, IFLA_IFNAME);
    LinkKind kind = LINK_TAP;
    // A bridge reports its ports in the same messages, under a family of its own.
    if (header->ifi_family != AF_UNSPEC || !name || !find_kind(message, &kind))
        return MNL_CB_OK;

    Link *link = links_find(links, header->ifi_index);
    // A link that moves here from another namespace may bring the index of one that has gone.
    bool is_new = !link || link->is_removed;
    if (is_new) {
        link = g_new(Link, 1);
        *link = (Link){ .ifindex = (unsigned)header->ifi_index, kind };
        g_hash_table_insert(links->table, GINT_TO_POINTER(header->ifi_index), link);
    }
    g_strlcpy(link->name, mnl_attr_get_str(name), sizeof link->name);
    link->last_event = links->reading;
    update_link(link, message);
    // It also brings its counts.
    if (is_new && !links->is_listing)
        link->recorded = link->counters;
    links->func(link, links->data);
    return MNL_CB_OK;
}

// The links that have had no event since the present reading began: name -> Link.
static GHashTable *index_by_name(const Links *links)
{
    GHashTable *names = g_hash_table_new(g_str_hash, g_str_equal);
    FOR_EACH_VALUE(Link, link, links->table)
        if (!link->is_removed && link->last_event < links->reading)
            g_hash_table_insert(names, link->name, link);
    return names;
}

static void raise_by_name(const char *name, const struct rtnl_link_stats64 *stats, void *names)
{
    Link *link = g_hash_table_lookup(names, name);
    if (!link)
        return;
    LinkCounters counters = as_tenant_sees(link, stats);
    link_raise_counters(link, &counters);
}

static void record_by_name(const char *name, const struct rtnl_link_stats64 *stats, void *names)
{
    Link *link = g_hash_table_lookup(names, name);
    if (link)
        link->recorded = link->counters = as_tenant_sees(link, stats);
}

static void apply_reading(const Links *links, char *text, NetDevFunc *func)
{
    g_autoptr(GHashTable) names = index_by_name(links);
    net_dev_parse(text, func, names);
}

static void record_all(const Links *links)
{
    FOR_EACH_VALUE(Link, link, links->table)
        link->recorded = link->counters;
}

static gboolean on_event(int fd, GIOCondition condition, void *links);

static void on_listed(void *job, void *data)
{
    Links *links = data;
    links->reading++;
    link_dump_visit(job, on_link, links);
    FOR_EACH_VALUE(Link, link, links->table) {
        if (!link->is_removed && link->last_event != links->reading) {
            link->is_removed = true;
            links->func(link, links->data);
        }
    }
    links->is_listing = false;
    if (links->first_reading) {
        links->reading++;
        record_all(links);
        apply_reading(links, links->first_reading, record_by_name);
        g_clear_pointer(&links->first_reading, g_free);
    }
    links->watch =
        g_unix_fd_add(mnl_socket_get_fd(links->events), G_IO_IN | G_IO_ERR, on_event, links);
}

// Events wait in their socket meanwhile, to be taken after the list.
static bool start_listing(Links *links)
{
    LinkDump *dump = link_dump_new();
    if (!dump)
        return false;
    g_clear_handle_id(&links->watch, g_source_remove);
    links->is_listing = true;
    worker_add(links->lister, 0, dump);
    return true;
}

// Returns whether the table is up to date.
static bool take_events(Links *links)
{
    return links_await_list(links, 0) &&
           (rtnetlink_receive(links->events, on_link, links) || !start_listing(links));
}

static gboolean on_event(int fd G_GNUC_UNUSED, GIOCondition condition G_GNUC_UNUSED, void *links)
{
    take_events(links);
    return G_SOURCE_CONTINUE;
}

Links *links_new(LinkFunc *func, void *data, GError **error)
{
    static const WorkerType type = { "links",          1, link_dump_run, on_listed, link_dump_free,
                                     .is_urgent = true };
    Links *links = g_new0(Links, 1);
    links->lister = worker_new(&type, links);
    links->table = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    links->func = func;
    links->data = data;
    links->requests = rtnetlink_open(0);
    links->events = rtnetlink_open(RTMGRP_LINK);
    if (!links->requests || !links->events || !start_listing(links)) {
        g_set_error(error, COLLECT_ERROR, 0,
                    "networks are not measured: rtnetlink: %s" HINT
                    "allow AF_NETLINK sockets, or pass --without nets",
                    g_strerror(errno));
        links_free(links);
        return NULL;
    }
    setsockopt(mnl_socket_get_fd(links->events), SOL_SOCKET, SO_RCVBUFFORCE,
               &(int){ EVENT_BUFFER_BYTES }, sizeof(int));
    return links;
}

void links_free(Links *links)
{
    g_clear_handle_id(&links->watch, g_source_remove);
    worker_free(links->lister);
    g_clear_pointer(&links->requests, mnl_socket_close);
    g_clear_pointer(&links->events, mnl_socket_close);
    g_hash_table_unref(links->table);
    g_free(links->first_reading);
    g_free(links);
}

bool links_await_list(Links *links, int timeout_ms)
{
    return worker_finish(links->lister, timeout_ms * G_TIME_SPAN_MILLISECOND) == 0;
}

GHashTable *links_table(const Links *links)
{
    return links->table;
}

Link *links_find(const Links *links, unsigned ifindex)
{
    return g_hash_table_lookup(links->table, GUINT_TO_POINTER(ifindex));
}

// The file goes by names, which can pass from link to link. But no link takes another's name before
// the event for that is sent, and an event has counters of its own.
void links_read_counters(Links *links)
{
    if (!take_events(links) || g_hash_table_size(links->table) == 0)
        return;
    links->reading++;
    g_autofree char *text = kernel_file_read(NULL, NET_DEV_PATH);
    if (take_events(links))
        apply_reading(links, text, raise_by_name);
}

void links_start(Links *links)
{
    links_read_counters(links);
    record_all(links);
    if (links->is_listing)
        links->first_reading = kernel_file_read(NULL, NET_DEV_PATH);
}

int links_find_namespace(Links *links, pid_t host_tid)
{
    return rtnetlink_find_namespace(links->requests, host_tid);
}

uint32_t network_namespace_inode(pid_t host_tid)
{
    char path[64];
    g_snprintf(path, sizeof path, "/proc/%d/ns/net", host_tid);
    struct stat status;
    return stat(path, &status) == 0 ? (uint32_t)status.st_ino : 0;
}
