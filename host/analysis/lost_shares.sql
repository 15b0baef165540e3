-- `ranked` has the rows of lost_ranking.sql, and `parts` those of lost_select() for them. A cause
-- that took under a thousandth of a tenant's time is left blank.
SELECT name AS tenant, kind, wanted_ns, r.lost_ns, tenants,
    sum(iif(heading = 'neighbour', part_ns, NULL)) AS neighbour_ns,
    sum(iif(heading = 'host', part_ns, NULL)) AS host_ns,
    sum(iif(heading = 'quota', part_ns, NULL)) AS quota_ns,
    sum(iif(heading = 'memory', part_ns, NULL)) AS memory_ns,
    sum(iif(heading = 'disk', part_ns, NULL)) AS disk_ns,
    sum(iif(heading = 'paused', part_ns, NULL)) AS paused_ns,
    sum(iif(heading = 'vmm-lock', part_ns, NULL)) AS lock_ns,
    sum(iif(heading = 'self', part_ns, NULL)) AS self_ns,
    sum(iif(heading = 'unknown', part_ns, NULL)) AS other_ns
FROM ranked AS r
LEFT JOIN (SELECT tenant_key, total(lost_ns) AS part_ns,
        CASE WHEN cause IN ('neighbour', 'host', 'quota', 'memory', 'disk', 'paused', 'vmm-lock',
                'self') THEN cause
            WHEN cause = 'shared-quota' THEN 'quota' WHEN cause = 'migration' THEN 'paused'
            ELSE 'unknown' END AS heading
    FROM parts
    WHERE role IN ('vcpu', 'task')
        OR cause NOT IN ('memory', 'disk', 'paused', 'vmm-lock', 'migration', 'other')
    GROUP BY tenant_key, heading) ON tenant_key = key AND part_ns >= wanted_ns / 1000
GROUP BY rank
ORDER BY rank
