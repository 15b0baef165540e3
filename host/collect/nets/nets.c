// Traffic and drops by tenant, from the counters that the kernel keeps for their interfaces anyway.
// Nothing of ours runs for a packet, unless it is dropped.

#include "host/collect/nets/drop_reasons.h"
#include "host/collect/nets/link_owners.h"

// Soon enough to find the owner of a link that will not see the end of the interval.
enum {
    SEARCH_DELAY_MS = 150
};

typedef struct {
    Collection *collection;
    Links *links;
    LinkOwners *owners;
    DropReasons *reasons;
    bool has_tried_reasons;
    unsigned timer;
} Nets;

// A host whose tenants have no interfaces is spared the loading.
static void trace_reasons_if_needed(Nets *nets)
{
    if (nets->has_tried_reasons || !nets->collection->ledger ||
        g_hash_table_size(links_table(nets->links)) == 0)
        return;
    nets->has_tried_reasons = true;
    g_autoptr(GError) error = NULL;
    nets->reasons = drop_reasons_new(nets->collection->writer, &error);
    if (error)
        writer_warn(nets->collection->writer, "%s", error->message);
}

static gboolean on_timer(void *data)
{
    Nets *nets = data;
    nets->timer = 0;
    link_owners_search(nets->owners);
    trace_reasons_if_needed(nets);
    return G_SOURCE_REMOVE;
}

static void on_link(Link *link, void *data)
{
    Nets *nets = data;
    link_allow_searches(link);
    if (!link->owner && !nets->timer)
        nets->timer = g_timeout_add(SEARCH_DELAY_MS, on_timer, nets);
}

static void *nets_open(Collection *collection, GError **error)
{
    g_autofree Nets *nets = g_new0(Nets, 1);
    nets->collection = collection;
    nets->links = links_new(on_link, nets, error);
    if (!nets->links)
        return NULL;
    nets->owners = link_owners_new(collection->tenants, nets->links);
    trace_reasons_if_needed(nets);
    return g_steal_pointer(&nets);
}

static void nets_read(void *state, const Tick *tick G_GNUC_UNUSED)
{
    links_read_counters(((Nets *)state)->links);
}

// A veth loses the counts that its peer kept for it when the pair is removed.
static Figure rise(uint64_t now, uint64_t before)
{
    return (Figure)(now >= before ? now - before : 0);
}

static NetRow unbooked_row(const Link *link)
{
    const LinkCounters *now = &link->counters;
    const LinkCounters *before = &link->booked;
    return (NetRow){
        .tenant = link->owner,
        .rx_bytes = rise(now->rx_bytes, before->rx_bytes),
        .tx_bytes = rise(now->tx_bytes, before->tx_bytes),
        .rx_packets = rise(now->rx_packets, before->rx_packets),
        .tx_packets = rise(now->tx_packets, before->tx_packets),
        .rx_dropped = rise(now->rx_dropped, before->rx_dropped),
        .tx_dropped = rise(now->tx_dropped, before->tx_dropped),
    };
}

static void add_drops(unsigned ifindex, NameId reason, Figure count, void *data)
{
    const Nets *nets = data;
    Writer *writer = nets->collection->writer;
    const Link *link = g_hash_table_lookup(links_table(nets->links), GUINT_TO_POINTER(ifindex));
    if (link && link->owner)
        writer_add(writer,
                   &(NetDropRow){ link->owner, writer_name(writer, link->name), reason, count });
}

// Returns whether the link is done with.
static gboolean book_link(void *ifindex G_GNUC_UNUSED, void *value, void *data)
{
    const Collection *collection = data;
    Link *link = value;
    NetRow row = unbooked_row(link);
    if (link->owner && row.rx_packets + row.tx_packets + row.rx_dropped + row.tx_dropped > 0) {
        row.interface = writer_name(collection->writer, link->name);
        writer_add(collection->writer, &row);
    }
    // While an owner may yet be found, the traffic is kept for it.
    if (link->searches_left == 0)
        link->booked = link->counters;

    // A persistent tap outlives its VM, and may get another.
    const Tenant *owner = tenant_map_get(collection->tenants, link->owner);
    if (link->owner && (!owner || owner->is_gone)) {
        link->owner = 0;
        link_allow_searches(link);
    }
    return link->is_removed;
}

static void open_link(void *ifindex G_GNUC_UNUSED, void *value, void *data G_GNUC_UNUSED)
{
    Link *link = value;
    link->booked = link->counters;
}

static void nets_start(void *state)
{
    Nets *nets = state;
    links_read_counters(nets->links);
    g_hash_table_foreach(links_table(nets->links), open_link, NULL);
    // No link has an owner yet, so this discards the drops from before the window.
    if (nets->reasons)
        drop_reasons_take(nets->reasons, add_drops, nets);
}

static void nets_flush(void *state, const Tick *tick G_GNUC_UNUSED)
{
    Nets *nets = state;
    link_owners_search(nets->owners);
    if (nets->reasons)
        drop_reasons_take(nets->reasons, add_drops, nets);
    g_hash_table_foreach_remove(links_table(nets->links), book_link, nets->collection);
}

static void nets_stop(void *state)
{
    Nets *nets = state;
    nets->has_tried_reasons = true;
    g_clear_pointer(&nets->reasons, drop_reasons_free);
}

static void nets_free(void *state)
{
    Nets *nets = state;
    nets_stop(nets);
    g_clear_handle_id(&nets->timer, g_source_remove);
    link_owners_free(nets->owners);
    links_free(nets->links);
    g_free(nets);
}

const Source nets_source = {
    .name = "nets",
    .open = nets_open,
    .start = nets_start,
    .read = nets_read,
    .flush = nets_flush,
    .stop = nets_stop,
    .free = nets_free,
};
