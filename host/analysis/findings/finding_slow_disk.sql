-- A tenant that floods a device is not its victim.
SELECT v.id, 1.0 * lost_ns / whole_ns AS impact, source, disk, op, mean_ns, v.device, is_host_quick,
    v.requests, 1.0 * v.time_ns / lost_ns AS depth, neighbour_share,
    EXISTS (SELECT * FROM meta WHERE key = 'times_io_limits') AS knows_devices,
    1.0 * (u.time_ns + u.flush_ns) / (u.requests + u.flushes) AS device_mean_ns,
    shown.emulated_disk AS disk_model, shown.io_threads AS io_thread_count
FROM disk_threshold, shown CROSS JOIN fact_disk_slow AS v USING (id)
LEFT JOIN fact_disk_share USING (id)
LEFT JOIN fact_disk_use AS u ON u.id = v.id AND u.device = v.device
WHERE mean_ns >= slow_device_ms * 1e6 AND v.size * 1e9 < full_disk_rate * lost_ns
    AND v.id NOT IN (SELECT id FROM fact_disk_limit UNION SELECT id FROM fact_disk_neighbour
        UNION SELECT rival FROM fact_disk_neighbour WHERE is_culprit)
