SELECT v.id, neighbour_share * lost_ns / whole_ns AS impact, source, disk, op, mean_ns, v.device,
    rival, rival_share, neighbour_share, own_share, is_culprit, reads + writes AS rival_requests,
    read_bytes + write_bytes AS rival_bytes,
    -- To a quarter of what it does now. What it leaves in a cache may be far more than the device
    -- takes, so for a flush the cap is the tighter the slower that is, down to 25 requests a second,
    -- which is a quarter of what the slowest disks take.
    iif(op = 'flush', min(0.25, max(slow_device_ms * 1e6 / mean_ns, 25e-9 * duration_ns / u.size)), 0.25)
        AS cap_share
FROM disk_threshold, window, shown CROSS JOIN fact_disk_neighbour USING (id)
CROSS JOIN fact_disk_slow AS v USING (id)
CROSS JOIN fact_disk_use AS u ON u.id = rival AND u.device = v.device
