-- The network stack also drops packets that no interface counts, so the reason shown is the one
-- whose count comes closest to the interface's.
SELECT name AS tenant, key AS tenant_key, n.interface, rx_bytes, tx_bytes, rx_packets, tx_packets,
    rx_dropped, tx_dropped,
    (SELECT reason FROM (
        SELECT reason, min(abs(d.count - max(n.rx_dropped, n.tx_dropped))) FROM net_drop AS d
        WHERE d.tenant = n.tenant AND d.interface = n.interface
            AND n.rx_dropped + n.tx_dropped > 0)) AS drop_reason
FROM shown CROSS JOIN net AS n ON n.tenant = shown.id
ORDER BY rx_dropped + tx_dropped DESC, rx_bytes + tx_bytes DESC, name, key, n.interface
