-- The first :count tenants: those that lost a twentieth of the window or of a larger demand, then
-- the VMs and containers, then the rest.
SELECT id, name, key, kind, wanted_ns, lost_ns, count(*) OVER () AS tenants,
    row_number() OVER (ORDER BY
        max(0.05, coalesce(lost_ns, 0) * (kind != 'host') / max(wanted_ns, duration_ns)) DESC,
        kind IN ('vm', 'container') DESC, wanted_ns DESC, name, key) AS rank
FROM window,
    (SELECT *, cpu_ns + coalesce(wait_ns, 0) + blocked_ns AS wanted_ns,
        iif(blocked_ns > 0, coalesce(wait_ns, 0), wait_ns) + blocked_ns AS lost_ns
    FROM (SELECT t.id, name, key, kind, total(cpu_ns) AS cpu_ns, sum(1.0 * wait_ns) AS wait_ns,
            (SELECT total(blocked_ns) FROM blocked_time AS b
                WHERE b.tenant = t.id AND b.role IN ('vcpu', 'task')) AS blocked_ns
        FROM tenant AS t LEFT JOIN usage AS u ON u.tenant = t.id
        WHERE t.id IN subject
        GROUP BY t.id
        HAVING count(u.tenant) > 0 OR blocked_ns > 0 OR kind IN ('vm', 'container') AND t.id IN present))
ORDER BY rank
LIMIT :count
