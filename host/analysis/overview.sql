WITH
by_culprit AS (
    SELECT tenant_key, cause, culprit, culprit_key, sum(lost_ns) AS lost_ns
    FROM lost GROUP BY tenant_key, cause, culprit_key),
by_cause AS (
    SELECT tenant_key, cause, culprit, culprit_key, max(lost_ns), sum(lost_ns) AS cause_ns
    FROM by_culprit GROUP BY tenant_key, cause),
main_cause AS MATERIALIZED (
    SELECT tenant_key, cause, culprit, culprit_key, max(cause_ns), sum(cause_ns) AS lost_ns
    FROM by_cause GROUP BY tenant_key),
-- Where the list of stalls has no room for a tenant's, it still has its longest wait.
detail AS MATERIALIZED (
    SELECT key AS tenant_key,
        (SELECT coalesce(sum(wait_ns), 0) FROM usage WHERE tenant = shown.id AND role = 'vcpu')
            AS steal_ns,
        max((SELECT coalesce(max(duration_ns), 0) FROM stall WHERE tenant = shown.id),
            (SELECT coalesce(max(wait_max_ns), 0) FROM wait WHERE tenant = shown.id AND stalls),
            (SELECT 0 FROM wait UNION ALL SELECT 0 FROM stall)) AS stall_ns,
        (SELECT sum(count) FROM exit WHERE tenant = shown.id) AS exits
    FROM shown),
memory_level AS MATERIALIZED (
    SELECT key AS tenant_key, resident_bytes / readings AS resident_bytes,
        swapped_bytes / readings AS swapped_bytes,
        CAST(round(major_faults * 1e9 / span_ns) AS INTEGER) AS major_faults_rate
    FROM shown CROSS JOIN footprint AS f ON f.tenant = shown.id),
-- A VM's own disks are what it feels. Others have their requests to the host's devices.
disk_use AS MATERIALIZED (
    SELECT tenant_key, min(rank), bytes, requests, latency_ns FROM (
        SELECT key AS tenant_key, 1 AS rank, sum(bytes) AS bytes, sum(requests) AS requests,
            sum(latency_ns) AS latency_ns
        FROM shown CROSS JOIN guest_disk AS d ON d.tenant = shown.id GROUP BY shown.id
        UNION ALL
        SELECT key, 2, sum(read_bytes + write_bytes), sum(reads + writes + coalesce(flushes, 0)),
            sum(queue_ns + device_ns + coalesce(flush_ns, 0))
        FROM shown CROSS JOIN disk AS d ON d.tenant = shown.id GROUP BY shown.id
        UNION ALL
        SELECT key, 3, NULL, NULL, NULL FROM shown CROSS JOIN storage_gap AS g ON g.tenant = shown.id
        UNION ALL
        SELECT shown.key, 4, 0, 0, 0 FROM meta CROSS JOIN shown WHERE meta.key = 'times_io_limits')
    GROUP BY tenant_key),
-- A tenant with no rows may have no interface of its own, so its traffic is unknown.
net_use AS MATERIALIZED (
    SELECT key AS tenant_key, sum(rx_bytes + tx_bytes) AS bytes,
        sum(rx_packets + tx_packets) AS packets, sum(rx_dropped + tx_dropped) AS drops
    FROM shown CROSS JOIN net AS n ON n.tenant = shown.id GROUP BY shown.id)
SELECT start_ns, end_ns, tenant, t.tenant_key, kind, cpu_ns, wait_ns,
    iif(kind = 'vm' AND wait_ns NOT NULL, steal_ns, NULL) AS steal_ns,
    quota_ns, cause, culprit, culprit_key,
    iif(cause != 'self' AND culprit NOT NULL, culprit, '(' || cause || ')') AS blame, exits,
    coalesce(lost_ns, wait_ns) AS lost_ns, stall_ns, state,
    kind || iif(state != 'running', ', ' || state, '') AS kind_and_state,
    resident_bytes, swapped_bytes, major_faults_rate, d.bytes AS disk_bytes,
    d.requests AS disk_requests, d.latency_ns / d.requests AS disk_latency_mean_ns,
    n.bytes AS net_bytes, n.packets AS net_packets, n.drops AS net_drops
FROM window CROSS JOIN tenants AS t LEFT JOIN main_cause USING (tenant_key)
LEFT JOIN detail USING (tenant_key) LEFT JOIN memory_level USING (tenant_key)
LEFT JOIN disk_use AS d USING (tenant_key) LEFT JOIN net_use AS n USING (tenant_key)
ORDER BY cpu_ns + coalesce(lost_ns, wait_ns, 0) DESC, samples DESC, tenant, t.tenant_key
