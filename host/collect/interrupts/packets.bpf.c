// Picks one packet of each timed softirq, each with the same chance, and follows it to the
// interface that it is for. This costs every packet a call or two, so it runs only while many come
// from outside.

#include "host/collect/interrupts/nesting.bpf.h"

static __always_inline PacketSample *open_sample(void)
{
    Nesting *nesting = this_nesting();
    return nesting && nesting->is_receiving ? &nesting->sample : NULL;
}

SEC("tp_btf/netif_receive_skb")
int BPF_PROG(on_receive, struct sk_buff *packet)
{
    // One that has come in before is only being passed up, as by a bridge.
    PacketSample *sample = open_sample();
    if (!sample || packet->skb_iif)
        return 0;
    PacketPath path = path_from(packet->dev);
    if (sample->packet == (__u64)packet)
        sample->packet = 0;
    // Inside a container it is most likely one that the host has just passed on.
    if (path.namespace) {
        if (!sample->seen)
            sample->path = path;
        return 0;
    }
    if (++sample->seen > 1 && bpf_get_prandom_u32() % sample->seen)
        return 0;
    sample->packet = (__u64)packet;
    sample->path = path;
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
