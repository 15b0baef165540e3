WITH
part AS MATERIALIZED (
    SELECT shown.id, role, cause, culprit, frame.function, thread, nullif(b.host_tid, 0) AS host_tid,
        thread_cause, sum(blocked_ns) AS blocked_ns
    FROM shown CROSS JOIN blocked_time AS b ON b.tenant = shown.id
    LEFT JOIN stack ON stack.id = b.stack LEFT JOIN frame ON frame.id = stack.frame
    GROUP BY 1, 2, 3, 4, 5, 6, 7, 8),
-- The rest of a vCPU's blocked time is sleep that its VMM chose. The two are not read at quite the
-- same instant, so a very small rest is none.
chosen AS (
    SELECT id, sum(blocked_ns) AS blocked_ns
    FROM (SELECT v.tenant AS id, blocked_ns, wall_ns
        FROM meta CROSS JOIN budget CROSS JOIN vcpu AS v ON v.id = budget.vcpu
        WHERE meta.key = 'knows_blocked' AND blocked_ns > 0
        UNION ALL
        SELECT id, -blocked_ns, 0 FROM part WHERE role = 'vcpu')
    GROUP BY id HAVING sum(blocked_ns) > sum(wall_ns) / 1000)
SELECT shown.name AS tenant, shown.key AS tenant_key, role, cause, c.name AS culprit,
    c.key AS culprit_key, function, blocked_ns, thread, p.host_tid, thread_cause
FROM (SELECT * FROM part
    UNION ALL
    SELECT id, 'vcpu', 'other', NULL, '[chosen by the VMM]', NULL, NULL, NULL, blocked_ns
    FROM chosen) AS p
CROSS JOIN shown ON shown.id = p.id CROSS JOIN filter LEFT JOIN tenant AS c ON c.id = p.culprit
WHERE blocked_ns > 0 AND (filter.victim IS NULL OR NOT filter.has_tenants OR c.id IN matching)
ORDER BY function IS '[chosen by the VMM]', blocked_ns DESC, shown.name, shown.key, role, cause,
    c.key, function, p.host_tid
