-- A request counts when it completes, so its trouble began that much earlier.
WITH slow AS (
    SELECT tenant, start_ns, end_ns, latency_ns AS time_ns, requests FROM guest_disk_over_time
    UNION ALL
    SELECT tenant, start_ns, end_ns,
        queue_ns + device_ns + ifnull(flush_ns, 0) - ifnull(async_ns, 0),
        reads + writes + ifnull(flushes, 0) - ifnull(async_writes, 0)
    FROM (SELECT 1 FROM disk_threshold, disk_bucket WHERE low_ns >= slow_device_ms * 1e6
        UNION ALL SELECT 1 FROM disk_threshold, disk WHERE flush_ns > slow_device_ms * 1e6 * flushes
        LIMIT 1)
    CROSS JOIN disk_over_time
    UNION ALL
    SELECT tenant, began_ns, began_ns + hung_ns, hung_ns, 1 FROM fact_disk_hang)
SELECT tenant AS id, max(window.start_ns, min(slow.start_ns, slow.end_ns - time_ns / requests)) AS start_ns,
    slow.end_ns, min(time_ns, max(slow.end_ns - slow.start_ns, time_ns / requests)) AS lost_ns
FROM disk_threshold, window, slow
WHERE requests > 0 AND time_ns >= slow_device_ms * 1e6 * requests
    AND tenant IN (SELECT id FROM shown WHERE kind != 'host' AND runtime IS NOT 'virtprof')
