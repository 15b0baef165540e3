-- A disk is filled by the tenant whose requests spend the most time in it.
WITH
used AS MATERIALIZED (
    SELECT tenant, device, reads + writes AS requests, read_bytes + write_bytes AS bytes, queue_ns,
        queue_ns + device_ns AS time_ns
    FROM disk WHERE reads + writes > 0),
filler AS MATERIALIZED (
    SELECT device, tenant, max(time_ns) AS time_ns, requests, bytes, sum(time_ns) AS all_ns
    FROM used GROUP BY device)
SELECT shown.id, max(min(1, 1.0 * v.time_ns / duration_ns)) AS impact, v.device, v.requests,
    v.time_ns, v.queue_ns, c.name AS culprit, c.key AS culprit_key, c.runtime AS culprit_runtime,
    f.requests AS culprit_requests, f.bytes AS culprit_bytes, f.time_ns AS culprit_ns, all_ns
FROM threshold, window, shown CROSS JOIN used AS v ON v.tenant = shown.id
CROSS JOIN filler AS f ON f.device = v.device LEFT JOIN tenant AS c ON c.id = f.tenant
WHERE shown.kind != 'host' AND f.tenant != v.tenant AND v.time_ns >= slow_disk_ms * 1e6 * v.requests
    AND v.time_ns >= disk_wait_load * duration_ns AND f.time_ns >= disk_filler_share * all_ns
GROUP BY shown.id
