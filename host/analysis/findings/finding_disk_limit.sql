SELECT id, min(1, 1.0 * held_ns / duration_ns) AS impact, min(held_ns, duration_ns) AS held_ns,
    is_libvirts, l.disk AS limited_disk, setting, limit_cgroup, held_requests, wait_ns, source, v.disk,
    op, mean_ns
FROM window, shown CROSS JOIN fact_disk_limit AS l USING (id)
LEFT JOIN fact_disk_slow AS v USING (id)
