// Traffic and drops by tenant, from the counters that the kernel keeps for their interfaces anyway.
// Nothing of ours runs for a packet, unless it is dropped.

#include "host/collect/nets/drop_reasons.h"
#include "host/collect/nets/link_owners.h"
#include "host/collect/nets/peers.h"

// How long to wait for work that needs RTNL. What takes longer is recorded in a later interval.
enum {
    FIRST_TIMEOUT_MS = 100,
    USUAL_TIMEOUT_MS = 10,
    LAST_TIMEOUT_MS = 2000,
};

typedef struct {
    Collection *collection;
    Links *links;
    LinkOwners *owners;
    DropReasons *reasons;
    Peers *peers;
    bool has_tried_reasons;
    bool has_tried_peers;
    bool has_given_up;
} Nets;

// A host whose tenants have no interfaces is spared the loading.
static void trace_reasons_once(Nets *nets)
{
    if (nets->has_tried_reasons || !nets->collection->ledger)
        return;
    nets->has_tried_reasons = true;
    g_autoptr(GError) error = NULL;
    nets->reasons = drop_reasons_new(nets->collection->writer, &error);
    if (error)
        writer_warn_onward(nets->collection->writer, 0, "%s", error->message);
}

static NetRow unrecorded_row(const Link *link)
{
    const LinkCounters *now = &link->counters;
    const LinkCounters *before = &link->recorded;
    return (NetRow){
        .tenant = link->owner,
        .rx_bytes = (Figure)(now->rx_bytes - before->rx_bytes),
        .tx_bytes = (Figure)(now->tx_bytes - before->tx_bytes),
        .rx_packets = (Figure)(now->rx_packets - before->rx_packets),
        .tx_packets = (Figure)(now->tx_packets - before->tx_packets),
        .rx_dropped = (Figure)(now->rx_dropped - before->rx_dropped),
        .tx_dropped = (Figure)(now->tx_dropped - before->tx_dropped),
    };
}

static void add_gains(Writer *writer, Link *link)
{
    NetRow row = unrecorded_row(link);
    if (link->owner && row.rx_packets + row.tx_packets + row.rx_dropped + row.tx_dropped > 0) {
        row.interface = writer_epoch_name(writer, link->name);
        writer_add(writer, &row);
    }
    link->recorded = link->counters;
}

static void on_owner(Link *link, void *data)
{
    Nets *nets = data;
    link->has_had_owner = true;
    if (link->kind != LINK_VETH)
        return;
    if (!nets->has_tried_peers && nets->collection->ledger)
        nets->peers = peers_new();
    nets->has_tried_peers = true;
    if (nets->peers)
        peers_watch(nets->peers, &link->owner_end);
}

static void end_watch(const Nets *nets, Link *link)
{
    if (!link->owner_end.namespace_inode)
        return;
    PeerTotals sent;
    if (nets->peers && peers_take(nets->peers, &link->owner_end, &sent))
        link_raise_counters(
            link, &(LinkCounters){ .tx_bytes = sent.tx_bytes, .tx_packets = sent.tx_packets });
    else if (link->is_removed)
        writer_count(nets->collection->writer, "interfaces_cut_short", 1);
    link->owner_end = (Peer){ 0 };
}

// Records all that is still due to the present owner.
static void settle(const Nets *nets, Link *link)
{
    end_watch(nets, link);
    add_gains(nets->collection->writer, link);
}

static void disown(const Nets *nets, Link *link)
{
    settle(nets, link);
    link->owner = 0;
    link_owners_seek(nets->owners, link);
}

static void on_link(Link *link, void *data)
{
    Nets *nets = data;
    trace_reasons_once(nets);
    // Its index, and the inode of its peer's namespace, may soon be another's.
    if (link->is_removed && link->owner)
        settle(nets, link);
    bool has_moved = link->kind == LINK_VETH && link->peer_namespace >= 0 &&
                     link->peer_namespace != link->owner_namespace;
    if (link->owner && has_moved)
        disown(nets, link);
    else
        link_owners_seek(nets->owners, link);
}

static void *nets_open(Collection *collection, GError **error)
{
    g_autofree Nets *nets = g_new0(Nets, 1);
    nets->collection = collection;
    nets->links = links_new(on_link, nets, error);
    if (!nets->links)
        return NULL;
    nets->owners = link_owners_new(collection->tenants, nets->links, on_owner, nets);
    links_await_list(nets->links, FIRST_TIMEOUT_MS);
    collection->links = nets->links;
    return g_steal_pointer(&nets);
}

static void add_drops(unsigned ifindex, NameId reason, Figure count, void *data)
{
    const Nets *nets = data;
    Writer *writer = nets->collection->writer;
    const Link *link = links_find(nets->links, ifindex);
    if (link && link->owner)
        writer_add(writer, &(NetDropRow){ link->owner, writer_epoch_name(writer, link->name),
                                          reason, count });
}

static void nets_start(void *state)
{
    Nets *nets = state;
    writer_set_meta(nets->collection->writer, field_figure("knows_nets", 1));
    links_start(nets->links);
    // No link has an owner yet, so this discards the drops from before the window.
    if (nets->reasons)
        drop_reasons_take(nets->reasons, add_drops, nets);
}

static void nets_read(void *state, const Tick *tick G_GNUC_UNUSED)
{
    links_read_counters(((Nets *)state)->links);
}

// Returns whether the link is done with.
static gboolean record_link(void *ifindex G_GNUC_UNUSED, void *value, void *data)
{
    const Nets *nets = data;
    Writer *writer = nets->collection->writer;
    Link *link = value;
    const Tenant *owner = tenant_map_get(nets->collection->tenants, link->owner);
    if (link->owner && (link->is_removed || !owner || owner->is_gone)) {
        // A persistent tap outlives its VM, and may get another.
        disown(nets, link);
    } else if (link->searches_left == 0) {
        // Until then an owner may yet be found, and the traffic is kept for it.
        add_gains(writer, link);
    } else if (link->is_removed && !link->has_had_owner) {
        writer_count(writer, "interfaces_cut_short", 1);
    }
    return link->is_removed;
}

// There is no later interval to leave anything to.
static void catch_up(Nets *nets)
{
    if (!links_await_list(nets->links, 0) && links_await_list(nets->links, LAST_TIMEOUT_MS))
        links_read_counters(nets->links);
    nets->has_given_up =
        !link_owners_search(nets->owners, LAST_TIMEOUT_MS) || !links_await_list(nets->links, 0);
}

static void nets_flush(void *state, const Tick *tick)
{
    Nets *nets = state;
    if (tick->is_last)
        catch_up(nets);
    else
        link_owners_search(nets->owners, USUAL_TIMEOUT_MS);
    if (nets->reasons)
        drop_reasons_take(nets->reasons, add_drops, nets);
    g_hash_table_foreach_remove(links_table(nets->links), record_link, nets);
}

static void nets_stop(void *state)
{
    Nets *nets = state;
    nets->has_tried_reasons = nets->has_tried_peers = true;
    g_clear_pointer(&nets->reasons, drop_reasons_free);
    g_clear_pointer(&nets->peers, peers_free);
}

static void nets_finish(void *state)
{
    const Nets *nets = state;
    if (nets->has_given_up)
        writer_warn(nets->collection->writer,
                    "some interfaces' traffic is missing: another process held RTNL, the kernel's "
                    "lock over its network settings, until the end");
}

static void nets_free(void *state)
{
    Nets *nets = state;
    nets_stop(nets);
    link_owners_free(nets->owners);
    links_free(nets->links);
    g_free(nets);
}

const Source nets_source = {
    .name = "nets",
    .provides = PART_LINKS,
    .needs = PART_TENANTS,
    .uses = PART_LEDGER,
    .open = nets_open,
    .start = nets_start,
    .read = nets_read,
    .flush = nets_flush,
    .stop = nets_stop,
    .finish = nets_finish,
    .free = nets_free,
};
