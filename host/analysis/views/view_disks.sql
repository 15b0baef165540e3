SELECT name AS tenant, key AS tenant_key, d.device, reads, writes, read_bytes, write_bytes, queue_ns,
    device_ns,
    (SELECT percentile(0.50, low_ns, high_ns, b.count) FROM disk_bucket AS b
        WHERE b.tenant = d.tenant AND b.device = d.device) AS latency_p50_ns,
    (SELECT percentile(0.99, low_ns, high_ns, b.count) FROM disk_bucket AS b
        WHERE b.tenant = d.tenant AND b.device = d.device) AS latency_p99_ns,
    reads + writes AS requests, flushes, flush_ns,
    coalesce((SELECT sum(wait_ns) FROM disk_throttle AS t
            WHERE t.tenant = d.tenant AND t.device = d.device),
        (SELECT 0 FROM meta WHERE key = 'times_io_limits' AND value = 1)) AS limit_ns
FROM shown CROSS JOIN disk AS d ON d.tenant = shown.id
ORDER BY queue_ns + device_ns + ifnull(flush_ns, 0) DESC, name, key, d.device
