WITH
-- A tenant with no rows had nothing, provided that the recording measures the thing at all.
zero AS MATERIALIZED (
    SELECT 0 * max(cpu_ns) AS cpu_ns, 0 * max(wait_ns) AS wait_ns, 0 * max(quota_ns) AS quota_ns,
        0 * max(switches) AS switches, 0 * max(migrations) AS migrations,
        (SELECT 0 WHERE EXISTS (SELECT * FROM meta WHERE key = 'sample_hz' AND value > 0)
            OR EXISTS (SELECT * FROM sample)) AS samples
    FROM usage),
summed AS MATERIALIZED (
    SELECT shown.id, count(u.tenant) AS rows, sum(cpu_ns) AS cpu_ns, sum(wait_ns) AS wait_ns,
        sum(quota_ns) AS quota_ns, sum(switches) AS switches, sum(migrations) AS migrations,
        (SELECT sum(count) FROM sample WHERE sample.tenant = shown.id) AS samples
    FROM shown LEFT JOIN usage AS u ON u.tenant = shown.id
    GROUP BY shown.id)
SELECT name AS tenant, key AS tenant_key, kind, runtime, runtime_id AS id,
    iif(rows, s.cpu_ns, zero.cpu_ns) AS cpu_ns,
    iif(rows, s.wait_ns, zero.wait_ns) AS wait_ns,
    iif(rows, s.quota_ns, zero.quota_ns) AS quota_ns,
    iif(rows, s.switches, zero.switches) AS switches,
    iif(rows, s.migrations, zero.migrations) AS migrations,
    coalesce(s.samples, iif(s.cpu_ns AND s.id IN unsampled, NULL, zero.samples)) AS samples
FROM zero CROSS JOIN window AS w CROSS JOIN summed AS s CROSS JOIN tenant AS t ON t.id = s.id
WHERE rows OR s.samples
    OR (kind IN ('vm', 'container') AND t.id IN present)
ORDER BY s.cpu_ns + coalesce(s.wait_ns, 0) DESC, s.samples DESC, name, key
