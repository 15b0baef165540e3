-- A tenant's main shortage is the one that cost it the most. Its culprit must have over half of
-- that; and one that only holds memory must hold more than the tenant does.
WITH
victim AS MATERIALIZED (
    SELECT id, sum(lost_ns) AS lost_ns, max(wanted_ns, sum(lost_ns)) AS wanted_ns
    FROM memory_threshold, window, fact_tenant CROSS JOIN shortage ON tenant = id
    GROUP BY id
    HAVING sum(lost_ns) >= max(memory_share * wanted_ns, memory_load * duration_ns)),
main AS MATERIALIZED (
    SELECT id, cause, cgroup, setting, limit_bytes, max(part_ns) AS main_ns
    FROM (SELECT id, cause, cgroup, setting, limit_bytes, sum(s.lost_ns) AS part_ns
        FROM victim CROSS JOIN shortage AS s ON tenant = id
        GROUP BY id, cause, cgroup, setting, limit_bytes)
    GROUP BY id),
rival AS MATERIALIZED (
    SELECT id, culprit, reason, max(rival_ns) AS rival_ns
    FROM (SELECT id, culprit, reason, max(s.lost_ns), sum(s.lost_ns) AS rival_ns
        FROM main CROSS JOIN shortage AS s ON tenant = id
        WHERE s.cause IS main.cause AND s.cgroup IS main.cgroup AND culprit NOT NULL
        GROUP BY id, culprit)
    GROUP BY id)
SELECT v.id, 1.0 * lost_ns / max(wanted_ns, duration_ns) AS impact, lost_ns, wanted_ns, cause,
    main.cgroup AS limit_cgroup, setting, limit_bytes,
    f.resident_bytes / f.readings AS resident_bytes, f.swapped_bytes / f.readings AS swapped_bytes,
    1e9 * f.major_faults / f.span_ns AS major_fault_rate,
    (SELECT total(reads) FROM disk WHERE tenant = v.id) <= 4 * f.major_faults AS reads_only_pages,
    EXISTS (SELECT * FROM shortage AS s WHERE s.tenant = v.id AND s.reason = 'grew'
        AND s.culprit IS NULL AND 2 * s.lost_ns > main_ns) AS has_outgrown,
    culprit AS rival, reason, rival_ns,
    2 * rival_ns > main_ns AND (reason != 'holds'
        OR r.resident_bytes / r.readings > f.resident_bytes / f.readings) AS is_to_blame,
    r.resident_bytes / r.readings AS rival_resident_bytes, r.grown_bytes AS rival_grown_bytes,
    (SELECT sum(bytes) FROM reclaim WHERE tenant = culprit AND reclaim.cgroup IS main.cgroup)
        AS rival_reclaim_bytes,
    (SELECT value FROM meta WHERE key = 'memory_available_bytes') AS available_bytes,
    (SELECT value FROM meta WHERE key = 'measures_reclaim') AS measures_reclaim,
    (SELECT value FROM meta WHERE key = 'memory_mount') AS memory_mount
FROM window, victim AS v JOIN main USING (id) LEFT JOIN rival USING (id)
LEFT JOIN footprint AS f ON f.tenant = v.id
LEFT JOIN footprint AS r ON r.tenant = culprit
ORDER BY impact DESC, v.id
LIMIT (SELECT victims FROM threshold)
