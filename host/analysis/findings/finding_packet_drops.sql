-- A packet from the tenant is counted before the host drops it; one for the tenant is not.
WITH direction AS (
    SELECT tenant, interface, 1 AS is_inbound, rx_dropped AS dropped,
        rx_dropped + rx_packets AS packets FROM net
    UNION ALL
    SELECT tenant, interface, 0, tx_dropped, max(tx_dropped, tx_packets) FROM net)
SELECT shown.id, max(1.0 * dropped / packets) AS impact, n.interface, is_inbound, dropped, packets,
    (SELECT reason FROM (SELECT reason, min(abs(d.count - n.dropped)) FROM net_drop AS d
        WHERE d.tenant = n.tenant AND d.interface = n.interface)) AS reason,
    (SELECT total(wait_ns) FROM fact_vcpu AS v WHERE v.id = n.tenant) AS wait_ns,
    (SELECT total(blocked_ns) FROM fact_vcpu AS v WHERE v.id = n.tenant) AS blocked_ns,
    (SELECT sum(wall_ns) FROM fact_vcpu AS v WHERE v.id = n.tenant) AS wall_ns,
    wait_share
FROM threshold, direction AS n CROSS JOIN shown ON shown.id = n.tenant
WHERE dropped >= drop_count AND dropped >= drop_share * packets
GROUP BY shown.id
