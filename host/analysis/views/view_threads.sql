-- What the named threads leave of a role's totals is one more row, so the view adds up to `tenants`.
WITH
named AS MATERIALIZED (
    SELECT shown.id, process, thread, host_tid, role, cpu_ns, wait_ns
    FROM shown CROSS JOIN thread_time AS t ON t.tenant = shown.id
    WHERE host_tid > 0), -- a thinned history sums its small rows under 0
rest AS (
    SELECT id, role, max(sum(cpu_ns), 0) AS cpu_ns, max(sum(wait_ns), 0) AS wait_ns
    FROM (SELECT shown.id, role, cpu_ns, wait_ns
        FROM meta CROSS JOIN shown CROSS JOIN usage AS u ON u.tenant = shown.id
        WHERE meta.key = 'knows_threads'
        UNION ALL
        SELECT id, role, -cpu_ns, -wait_ns FROM named)
    GROUP BY id, role)
SELECT name AS tenant, key AS tenant_key, t.process, thread, host_tid, role, cpu_ns, wait_ns
FROM (SELECT * FROM named
    UNION ALL
    SELECT id, NULL, '[others]', NULL, role, cpu_ns, wait_ns FROM rest
    WHERE cpu_ns > 0 OR wait_ns > 0) AS t
CROSS JOIN tenant USING (id) CROSS JOIN filter
WHERE filter.process IS NULL OR t.process = filter.process OR t.process GLOB filter.process
ORDER BY cpu_ns + coalesce(wait_ns, 0) DESC, name, key, host_tid
