// Parses /proc/net/dev. Of the ways to read every interface's counters at once, it alone never
// waits for RTNL.
#pragma once

#include <linux/if_link.h>

#define NET_DEV_PATH "/proc/net/dev"

// Of STATS, the bytes, packets and drops are set.
typedef void NetDevFunc(const char *name, const struct rtnl_link_stats64 *stats, void *data);

// It cuts TEXT into pieces. NULL has no interfaces.
void net_dev_parse(char *text, NetDevFunc *func, void *data);
