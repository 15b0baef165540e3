-- Who felt a disk to be slow, and why. `size` counts requests, with more for those that are large.

-- Each tenant's use of each of the host's devices. A flush waits for what anybody has written, so
-- the flushes' time on a device is shared out by that.
DROP TABLE IF EXISTS temp.fact_disk_use;
CREATE TEMP TABLE fact_disk_use AS
WITH used AS (
    SELECT tenant AS id, device, reads, writes, read_bytes, write_bytes, device_ns, span_ns,
        ifnull(flushes, 0) AS flushes, ifnull(flush_ns, 0) AS flush_ns,
        reads + writes - ifnull(async_writes, 0) AS requests,
        queue_ns + device_ns - ifnull(async_ns, 0) AS time_ns,
        reads + writes + (read_bytes + write_bytes) / 1024.0 / disk_request_kib AS size,
        writes + write_bytes / 1024.0 / disk_request_kib + flush_requests * ifnull(flushes, 0) AS dirt
    FROM disk_threshold, disk)
SELECT *, 1.0 * device_ns / (reads + writes) AS served_ns,
    ifnull(total(flush_ns) OVER users * dirt / total(dirt) OVER users, 0) AS flush_share_ns
FROM used
WINDOW users AS (PARTITION BY device);
CREATE INDEX temp.fact_disk_use_by_id ON fact_disk_use (id);
CREATE INDEX temp.fact_disk_use_by_device ON fact_disk_use (device);

-- The longest wait for a file of each VMM's threads, where that is a hang.
DROP TABLE IF EXISTS temp.fact_disk_hang;
CREATE TEMP TABLE fact_disk_hang AS
SELECT tenant, began_ns, max(duration_ns) AS hung_ns FROM disk_threshold, stall
WHERE cause = 'disk' AND role NOT IN ('vcpu', 'task') AND duration_ns >= hung_disk_ms * 1e6
GROUP BY tenant;

-- What each tenant felt: a VM at its own disks; failing that, a tenant at the host's devices; and
-- threads in their waits for files. A write waits when its thread has dirtied too much, whatever
-- the disk is like. Rare readings may span more than the window, so `whole_ns` stands for it.
DROP TABLE IF EXISTS temp.fact_disk_felt;
CREATE TEMP TABLE fact_disk_felt AS
WITH
own AS (SELECT * FROM fact_disk_use WHERE id NOT IN (SELECT tenant FROM guest_disk)),
sizes AS MATERIALIZED (SELECT id, total(size) AS size FROM own GROUP BY id)
SELECT tenant AS id, 'vmm' AS source, disk, op, sum(requests) AS requests, sum(bytes) AS bytes,
    sum(latency_ns) AS time_ns, sum(span_ns) AS span_ns, max(duration_ns, sum(span_ns)) AS whole_ns,
    total(sum(requests) + sum(bytes) / 1024.0 / disk_request_kib) OVER (PARTITION BY tenant, disk)
        AS size,
    total(sum(requests)) OVER (PARTITION BY tenant)
        - total(sum(requests)) OVER (PARTITION BY tenant, disk) AS other_disks_requests
FROM disk_threshold, window, guest_disk
GROUP BY tenant, disk, op
UNION ALL
SELECT id, 'host', device, 'request', requests, NULL, time_ns, span_ns, duration_ns, size, 0
FROM window, own
UNION ALL
SELECT id, 'host', device, 'flush', flushes, NULL, flush_ns, span_ns, duration_ns, size, 0
FROM window, own
UNION ALL
SELECT b.tenant, 'threads', NULL, op, max(1, total(sleeps)), NULL, sum(blocked_ns), NULL, duration_ns,
    ifnull((SELECT size FROM sizes WHERE id = b.tenant), 0), 0
FROM window, blocked_time AS b
-- A VM's disk that hangs completes no request, and shows only in its VMM's threads.
WHERE cause = 'disk' AND iif(role = 'task', op IS NOT 'write', role != 'vcpu' AND op NOT NULL
    AND b.tenant NOT IN (SELECT tenant FROM guest_disk UNION SELECT id FROM fact_disk_use))
GROUP BY b.tenant, op
UNION ALL
-- Where its other disks go on, those threads' quick waits would hide the one that hangs.
SELECT b.tenant, 'hang', NULL, op, 1, NULL, min(hung_ns, sum(blocked_ns)), NULL, duration_ns, 0, 0
FROM window, fact_disk_hang AS h CROSS JOIN blocked_time AS b ON b.tenant = h.tenant
WHERE cause = 'disk' AND role != 'vcpu' AND op NOT NULL
GROUP BY b.tenant, op
HAVING sum(blocked_ns) >= min(hung_ns, duration_ns) / 2;

-- The slow tenants, each with its worst kind of request, and the host's device on which it was slow
-- too. If there is none, `is_host_quick` says whether its requests were seen to be served quickly.
-- A tenant may have other storage besides, so a device must show a tenth of the slowness, and the
-- quick requests must be more than the VM's other disks made, with a quarter on top for metadata.
DROP TABLE IF EXISTS temp.fact_disk_slow;
CREATE TEMP TABLE fact_disk_slow AS
WITH
slow AS (
    SELECT f.*, 1.0 * time_ns / requests AS mean_ns,
        -- Requests overlap, and one that takes seconds spans intervals in which none completes.
        min(whole_ns, sum(time_ns) OVER (PARTITION BY f.id, source, disk),
            ifnull(span_ns, whole_ns) * max(1, time_ns / 1e9 / requests)) AS lost_ns
    FROM disk_threshold, fact_disk_felt AS f JOIN tenant AS t ON t.id = f.id
    WHERE requests > 0 AND time_ns >= slow_disk_ms * 1e6 * requests AND kind != 'host'
        AND runtime IS NOT 'virtprof'),
ranked AS (
    SELECT slow.*, row_number() OVER (PARTITION BY id
        ORDER BY mean_ns >= slow_device_ms * 1e6 DESC, source = 'hang',
            lost_ns >= 0.9 * whole_ns AND disk NOT NULL DESC, time_ns DESC) AS rank
    FROM disk_threshold, slow WHERE lost_ns >= disk_wait_load * whole_ns)
SELECT ranked.*,
    (SELECT device FROM fact_disk_use AS u
        WHERE u.id = ranked.id AND (u.time_ns > slow_disk_ms * 1e6 * u.requests
                OR u.flush_ns > slow_disk_ms * 1e6 * u.flushes)
            AND (10 * u.time_ns > mean_ns * u.requests OR 10 * u.flush_ns > mean_ns * u.flushes
                -- One flush, or one call of a thread, may wait for many requests.
                OR (op = 'flush' OR source = 'threads')
                    AND 10 * (u.time_ns + u.flush_ns) > ranked.time_ns)
        ORDER BY u.time_ns + u.flush_ns DESC) AS device,
    (SELECT total(u.requests + u.flushes) >= ranked.requests / 2 + 1.25 * other_disks_requests
            AND total(u.time_ns + u.flush_ns) < ranked.time_ns / 4
        FROM fact_disk_use AS u WHERE u.id = ranked.id) AS is_host_quick
FROM disk_threshold, ranked WHERE rank = 1
ORDER BY id IN (SELECT id FROM shown) DESC, 1.0 * lost_ns / whole_ns DESC, mean_ns DESC, time_ns, id
LIMIT (SELECT slow_tenants FROM disk_threshold);
CREATE UNIQUE INDEX temp.fact_disk_slow_by_id ON fact_disk_slow (id);

-- The tenants that a limit held back. QEMU also holds back a burst that stays under its limit's
-- rate, which shows as time that the host's device does not account for. But a limit that would let
-- all of the disk's requests through in a tenth of that time has not taken it.
DROP TABLE IF EXISTS temp.fact_disk_limit;
CREATE TEMP TABLE fact_disk_limit AS
WITH limits AS (
    SELECT tenant AS id, 1 AS is_libvirts, s.disk, s.setting, NULL AS limit_cgroup, NULL AS held_requests,
        NULL AS wait_ns,
        iif(v.is_host_quick AND v.disk = s.disk AND v.op = s.op
                AND min(latency_ns, s.span_ns) * CAST(substr(setting, instr(setting, '=') + 1) AS REAL)
                    <= 10 * 1e9 * (SELECT total(iif(s.setting GLOB '*bytes*', f.bytes, f.requests))
                        FROM fact_disk_felt AS f WHERE f.id = s.tenant AND f.disk = s.disk),
            max(held_ns, min(latency_ns, s.span_ns)), held_ns) * 1.0
            * duration_ns / max(duration_ns, s.span_ns) AS held_ns
    FROM window, guest_disk AS s LEFT JOIN fact_disk_slow AS v ON v.id = s.tenant
    WHERE setting NOT NULL
    UNION ALL
    SELECT tenant, 0, device, setting, cgroup, requests, wait_ns, held_ns FROM disk_throttle
    UNION ALL
    SELECT tenant, 0, device, setting, NULL, NULL, NULL, held_ns FROM disk_limit)
SELECT l.*, max(held_ns)
FROM disk_threshold, window, limits AS l LEFT JOIN fact_disk_slow AS v USING (id)
WHERE held_ns >= disk_held_share * duration_ns * ifnull(1.0 * lost_ns / whole_ns, 1)
GROUP BY id;

-- For the other slow tenants, the neighbours' share of the device's time, and the largest of them.
-- The host also makes requests on a tenant's behalf, as for a journal, dm-crypt or a loop device,
-- so it is a neighbour only where it makes far more than that tenant.
-- Requests that were served far sooner than the tenant's own were not there at the same time, or
-- not in its way, so they count for less.
DROP TABLE IF EXISTS temp.fact_disk_share;
CREATE TEMP TABLE fact_disk_share AS
WITH users AS (
    SELECT v.id, u.id AS user, u.reads + u.writes + u.flushes AS requests,
        u.flush_share_ns + u.device_ns * ifnull(min(1, 4 * u.served_ns / own.served_ns), 1) AS work_ns,
        u.id != v.id AND (kind != 'host' OR u.size > 4 * max(v.size, v.requests)) AS is_neighbour
    FROM fact_disk_slow AS v CROSS JOIN fact_disk_use AS own ON own.id = v.id AND own.device = v.device
    CROSS JOIN fact_disk_use AS u ON u.device = v.device JOIN tenant AS t ON t.id = u.id
    WHERE v.id NOT IN (SELECT id FROM fact_disk_limit))
SELECT id, user AS rival, max(is_neighbour * work_ns) / total(work_ns) AS rival_share,
    total(is_neighbour * work_ns) / total(work_ns) AS neighbour_share,
    total((user = id) * work_ns) / total(work_ns) AS own_share, total(requests) AS all_requests
FROM users
GROUP BY id;

-- A neighbour is to blame if it takes clearly more than its victim, and equals contend. But where
-- the device is so slow that each would find it so alone, it takes one that triples their time.
DROP TABLE IF EXISTS temp.fact_disk_neighbour;
CREATE TEMP TABLE fact_disk_neighbour AS
SELECT s.*, rival_share >= over_share * own_share AS is_culprit
FROM threshold, disk_threshold, window, fact_disk_share AS s JOIN fact_disk_slow USING (id)
WHERE neighbour_share >= disk_filler_share AND (duration_ns < slow_device_ms * 1e6 * all_requests
    OR is_culprit AND mean_ns * all_requests >= 3 * duration_ns);
