SELECT shown.id, max(1.0 * held_ns / duration_ns) AS impact, l.device, setting, held_ns,
    reads + writes AS requests, read_bytes + write_bytes AS bytes
FROM threshold, window, shown CROSS JOIN disk_limit AS l ON l.tenant = shown.id
CROSS JOIN disk AS d ON d.tenant = l.tenant AND d.device = l.device
WHERE held_ns >= disk_held_share * duration_ns
GROUP BY shown.id
