WITH
felt AS (
    -- Of the limits that a disk has had, that is shown at which it ran the longest.
    SELECT s.tenant AS id, disk, op, sum(requests) AS requests, sum(bytes) AS bytes,
        sum(latency_ns) AS latency_ns, setting, max(iif(setting IS NULL, -1, held_ns))
    FROM shown CROSS JOIN guest_disk AS s ON s.tenant = shown.id
    GROUP BY s.tenant, disk, op
    UNION ALL
    SELECT b.tenant, NULL, op, NULL, NULL, sum(blocked_ns), NULL, NULL
    FROM shown CROSS JOIN blocked_time AS b ON b.tenant = shown.id
    WHERE kind IN ('container', 'service') AND cause = 'disk'
    GROUP BY b.tenant, op),
figures AS (
    SELECT id, disk, op, requests, bytes, latency_ns,
        (SELECT percentile(0.99, low_ns, high_ns, b.count) FROM storage_bucket AS b
            WHERE b.tenant = f.id AND b.disk = f.disk AND b.op = f.op) AS latency_p99_ns,
        -- A cgroup's limit is on a device of the host's, so it is shown where it could be felt.
        coalesce(setting, (SELECT t.setting FROM disk_throttle AS t
            WHERE t.tenant = f.id AND substr(t.setting, 1, 1) = substr(f.op, 1, 1)
                AND latency_ns >= t.held_ns / 2
            ORDER BY t.held_ns DESC)) AS "limit",
        NULL AS not_measured
    FROM felt AS f
    UNION ALL
    -- Where a VM has figures, a gap is shown only if it stands for another disk.
    SELECT g.tenant, NULL, NULL, NULL, NULL, NULL, NULL, NULL, reason
    FROM window, shown CROSS JOIN storage_gap AS g ON g.tenant = shown.id
    WHERE iif(reason = 'overdue', span_ns >= duration_ns,
        reason NOT IN ('libvirt', 'bpf', 'kernel', 'unseen')
            OR NOT EXISTS (SELECT * FROM guest_disk AS s WHERE s.tenant = g.tenant)))
SELECT name AS tenant, key AS tenant_key, disk, op, requests, bytes, latency_ns, latency_p99_ns,
    "limit", not_measured
FROM figures JOIN shown USING (id)
ORDER BY latency_ns DESC, name, key, disk, op, not_measured
