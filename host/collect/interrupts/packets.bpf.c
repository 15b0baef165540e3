// Picks one packet of each timed softirq, each with the same chance, and notes the way that it
// takes. Outside such a softirq, a packet costs a call and one test.

#include "host/collect/interrupts/nesting.bpf.h"
#include "host/collect/nets/net.bpf.h"

// An ifindex means something only in its own network namespace.
const volatile __u32 our_namespace;

static __always_inline PacketSample *open_sample(void)
{
    Nesting *nesting = this_nesting();
    return nesting && nesting->is_receiving ? &nesting->sample : NULL;
}

static __always_inline bool is_steered(const struct net_device *device)
{
    return bpf_core_field_exists(device->_rx->rps_map) && device->_rx->rps_map;
}

SEC("tp_btf/netif_receive_skb")
int BPF_PROG(on_receive, struct sk_buff *packet)
{
    // One that has come in before is only being passed up, as by a bridge.
    PacketSample *sample = open_sample();
    if (!sample || packet->skb_iif)
        return 0;
    const struct net_device *device = packet->dev;
    __u32 namespace = device->nd_net.net->ns.inum;
    if (sample->packet == (__u64)packet)
        sample->packet = 0;
    // Inside a container it is most likely one that the host has just passed on.
    if (namespace != our_namespace) {
        if (!sample->seen)
            sample->path.namespace = namespace;
        return 0;
    }
    if (++sample->seen > 1 && bpf_get_prandom_u32() % sample->seen)
        return 0;
    sample->packet = (__u64)packet;
    sample->path = (PacketPath){ .from = device->ifindex, .is_steered = is_steered(device) };
    return 0;
}

SEC("tp_btf/net_dev_start_xmit")
int BPF_PROG(on_transmit, const struct sk_buff *packet, const struct net_device *device)
{
    PacketSample *sample = open_sample();
    if (sample && sample->packet == (__u64)packet && device->nd_net.net->ns.inum == our_namespace)
        sample->path.to = device->ifindex;
    return 0;
}
