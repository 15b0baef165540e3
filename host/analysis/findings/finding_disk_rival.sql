-- A rival, with what it does each second on a device of the host's; and at its busiest disk, if
-- that is plainly the one on this device.
WITH
disks AS (
    SELECT disk, total(requests) * 1e9 / max(whole_ns) AS requests, total(bytes) AS all_bytes,
        total(bytes) * 1e9 / max(whole_ns) AS bytes
    FROM fact_disk_felt WHERE id = :rival AND source = 'vmm' AND op != 'flush'
    GROUP BY disk)
SELECT n.*, reads * 1e9 / duration_ns AS reads, writes * 1e9 / duration_ns AS writes,
    read_bytes * 1e9 / duration_ns AS read_bytes, write_bytes * 1e9 / duration_ns AS write_bytes,
    d.disk, d.requests AS disk_requests, d.bytes AS disk_bytes
FROM window, fact_named AS n CROSS JOIN fact_disk_use AS u ON u.id = n.id AND u.device = :device
LEFT JOIN disks AS d ON d.all_bytes > 0.8 * (SELECT total(all_bytes) FROM disks)
    AND d.bytes < 3 * (read_bytes + write_bytes) * 1e9 / duration_ns
WHERE n.id = :rival
