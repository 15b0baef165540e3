#include "host/collect/nets/net_dev.h"

#include <glib.h>

// A line is "NAME: FIGURE...", with eight figures for what was received and then eight for what
// was sent. A name has no colon and no space.
enum {
    BYTES,
    PACKETS,
    DROPS = 3,
    SENT = 8,
};

void net_dev_parse(char *text, NetDevFunc *func, void *data)
{
    for (char *line; (line = strsep(&text, "\n"));) {
        char *name = strsep(&line, ":");
        if (!line)
            continue;
        __u64 figures[SENT + DROPS + 1];
        for (size_t i = 0; i < G_N_ELEMENTS(figures); i++)
            figures[i] = g_ascii_strtoull(line, &line, 10);
        struct rtnl_link_stats64 stats = {
            .rx_bytes = figures[BYTES],
            .rx_packets = figures[PACKETS],
            .rx_dropped = figures[DROPS],
            .tx_bytes = figures[SENT + BYTES],
            .tx_packets = figures[SENT + PACKETS],
            .tx_dropped = figures[SENT + DROPS],
        };
        func(g_strchug(name), &stats, data);
    }
}
