#include "host/analysis/views/view.h"

#define PROOF META_HAS("knows_nets") " UNION ALL SELECT 1 FROM net LIMIT 1"

// clang-format off
DEFINE_VIEW(nets, "traffic and drops, in each tenant's own directions",
    ROWS(.sql = view_nets_sql,
         .blind = UNLESS(PROOF, "networks were not measured"),
         .when_empty = "no tenant's interface had traffic"),
    LAYOUT(
        { "tenant", "TENANT" },
        { "interface", "INTERFACE" },
        { "rx_bytes", "RX/S", SHOW_RATE },
        { "tx_bytes", "TX/S", SHOW_RATE },
        { "rx_packets", "RX_PKT/S", SHOW_RATE, .is_minor = true },
        { "tx_packets", "TX_PKT/S", SHOW_RATE, .is_minor = true },
        { "rx_dropped", "RX_DROP" },
        { "tx_dropped", "TX_DROP" },
        { "drop_reason", "REASON" }),
    DIFF(
        PROOF,
        { "tenant" }, // an interface gets a new name when its tenant restarts
        { { "rx_bytes", "rx_bytes_rate", PER_SECOND }, { "tx_bytes", "tx_bytes_rate", PER_SECOND },
          { "rx_dropped", "rx_dropped_rate", PER_SECOND },
          { "tx_dropped", "tx_dropped_rate", PER_SECOND } },
        LAYOUT({ "tenant", "TENANT" }, A_B_CHANGE("rx_bytes_rate", "RX B/S"),
               A_B_CHANGE("tx_bytes_rate", "TX B/S"),
               { "change_rx_dropped_rate", "RX DROPS/S", SHOW_CHANGE })),
    IN_TOP("Network", 4),
    ON_PAGE,
    METRICS(
        { "virtprof_network_bytes_total", "Traffic, in the direction that the tenant sees.",
          { BY("tenant"), BY("interface") }, "direction",
          { { "receive", "rx_bytes" }, { "transmit", "tx_bytes" } } },
        { "virtprof_network_drops_total", "Dropped packets, in the direction that the tenant sees.",
          { BY("tenant"), BY("interface") }, "direction",
          { { "receive", "rx_dropped" }, { "transmit", "tx_dropped" } } }));
