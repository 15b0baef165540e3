SELECT tenant AS id, start_ns, end_ns, min(held_ns, end_ns - start_ns) AS lost_ns
FROM (SELECT tenant, start_ns, end_ns, held_ns FROM disk_throttle_over_time
    UNION ALL
    SELECT tenant, start_ns, end_ns, held_ns
    FROM (SELECT 1 FROM guest_disk WHERE held_ns > 0 LIMIT 1) CROSS JOIN guest_disk_over_time)
WHERE held_ns > 0 AND tenant IN (SELECT id FROM shown)
