#include "host/collect/interrupts/packets.h"

#include "host/collect/bpf/loader.h"
#include "host/collect/bpf/maps.h"
#include "host/collect/indirect/indirect.h"
#include "host/collect/ledger/ledger.h"
#include "host/collect/nets/links.h"

#include "host/collect/interrupts/packets.skel.h"

#include <unistd.h>

// Packets are followed for this long after an interval in which those from outside took one part in
// so many of a CPU.
#define FOLLOW_NS (60 * NS_PER_S)
enum {
    BUSY_OUTSIDE_PARTS = 100,
    LOOPBACK_IFINDEX = 1,
};

typedef struct {
    PacketKey key;
    int64_t cpu_ns;
} Softirqs;

struct Packets {
    const Collection *collection;
    const struct bpf_map *nesting;
    const struct bpf_map *sums;
    struct packets_bpf *bpf; // while packets are followed
    bool has_failed;
    int64_t outside_ns; // in this interval, for packets that no tenant sent
    int64_t follow_until_ns;
    GArray *unowned;          // of Softirqs
    GHashTable *by_namespace; // Link, by the inode of its owner's; while the sums are read
};

static bool load_program(struct packets_bpf *bpf, const struct bpf_map *nesting)
{
    if (!bpf)
        return false;
    bpf->rodata->our_namespace = network_namespace_inode(getpid());
    return bpf_map__reuse_fd(bpf->maps.irq_nesting, bpf_map__fd(nesting)) == 0 &&
           loader_load(bpf->skeleton) && packets_bpf__attach(bpf) == 0;
}

static void follow_packets(Packets *packets, int64_t now_ns)
{
    packets->follow_until_ns = now_ns + FOLLOW_NS;
    if (packets->bpf || packets->has_failed)
        return;
    packets->bpf = packets_bpf__open_opts(loader_options());
    packets->has_failed = !load_program(packets->bpf, packets->nesting);
    if (!packets->has_failed)
        return;
    g_autoptr(GError) fault = NULL;
    loader_fail("packets from outside are not traced to the tenants that they are for", &fault);
    writer_warn_onward(packets->collection->writer, 0, "%s", fault->message);
    g_clear_pointer(&packets->bpf, packets_bpf__destroy);
}

Packets *packets_new(const Collection *collection, const struct bpf_map *nesting,
                     const struct bpf_map *sums)
{
    Packets *packets = g_new(Packets, 1);
    *packets = (Packets){ collection, nesting, sums,
                          .unowned = g_array_new(false, false, sizeof(Softirqs)) };
    writer_set_meta(collection->writer, field_figure("knows_packets", 1));
    return packets;
}

void packets_free(Packets *packets)
{
    packets_bpf__destroy(packets->bpf);
    g_array_unref(packets->unowned);
    g_free(packets);
}

static const Link *find_by_namespace(Packets *packets, uint32_t inode)
{
    if (!packets->by_namespace) {
        packets->by_namespace = g_hash_table_new(NULL, NULL);
        FOR_EACH_VALUE(Link, link, links_table(packets->collection->links))
            g_hash_table_insert(packets->by_namespace,
                                GUINT_TO_POINTER(link->owner_end.namespace_inode), link);
    }
    return g_hash_table_lookup(packets->by_namespace, GUINT_TO_POINTER(inode));
}

// Unless RPS moves it, a packet that crosses a veth is received within the call that sent it. So a
// tenant that is interrupted for one is most likely its sender, even where the link is another's:
// that of its pod's sandbox, or of the container that it sends to.
static bool may_be_senders_own(const Packets *packets, const PacketKey *key, const Link *source)
{
    return (key->path.namespace || (source && source->owner && !key->path.is_steered)) &&
           ledger_owner(packets->collection->ledger, key->slot).tenant != HOST_TENANT;
}

// Returns whether they are some tenant's.
static bool charge(Packets *packets, const Softirqs *softirqs)
{
    const Collection *collection = packets->collection;
    const PacketPath *path = &softirqs->key.path;
    const Link *link = links_find(collection->links, path->from);
    Slot thread =
        may_be_senders_own(packets, &softirqs->key, link) ? SLOT_UNKNOWN : softirqs->key.slot;
    const char *way = path->is_steered ? "steered" : "sent";
    if (!link || !link->owner) {
        link = path->namespace ? find_by_namespace(packets, path->namespace)
                               : links_find(collection->links, path->to);
        way = "received";
    }
    if (!link || !link->owner)
        return false;
    indirect_add(collection->indirect,
                 &(IndirectWork){ link->owner, WORK_SOFTIRQ, thread, softirqs->cpu_ns,
                                  writer_epoch_name(collection->writer, link->name),
                                  writer_name(collection->writer, way) });
    return true;
}

static void add_softirqs(const void *key, const void *sum_ns, void *data)
{
    Packets *packets = data;
    Softirqs softirqs = { *(const PacketKey *)key, *(const int64_t *)sum_ns };
    const PacketPath *path = &softirqs.key.path;
    const Link *source = links_find(packets->collection->links, path->from);
    if (!path->namespace && path->from != LOOPBACK_IFINDEX && !(source && source->owner))
        packets->outside_ns += softirqs.cpu_ns;
    if (charge(packets, &softirqs))
        return;
    softirqs.key.slot = SLOT_UNKNOWN; // it may be another thread's by the flush
    g_array_append_val(packets->unowned, softirqs);
}

void packets_take(Packets *packets)
{
    map_drain(packets->sums, add_softirqs, packets);
    g_clear_pointer(&packets->by_namespace, g_hash_table_unref);
}

void packets_flush(Packets *packets, const Tick *tick)
{
    for (unsigned i = 0; i < packets->unowned->len; i++)
        charge(packets, &g_array_index(packets->unowned, Softirqs, i));
    g_array_set_size(packets->unowned, 0);
    g_clear_pointer(&packets->by_namespace, g_hash_table_unref);

    bool has_links = g_hash_table_size(links_table(packets->collection->links)) > 0;
    if (has_links && !tick->is_last &&
        packets->outside_ns >= (tick->end_ns - tick->start_ns) / BUSY_OUTSIDE_PARTS)
        follow_packets(packets, tick->end_ns);
    else if (tick->end_ns > packets->follow_until_ns)
        g_clear_pointer(&packets->bpf, packets_bpf__destroy);
    packets->outside_ns = 0;
}
