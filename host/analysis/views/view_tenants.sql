WITH
-- A tenant with no rows had nothing, provided that the recording measures the thing at all.
zero AS MATERIALIZED (
    SELECT 0 * max(cpu_ns) AS cpu_ns, 0 * max(wait_ns) AS wait_ns, 0 * max(quota_ns) AS quota_ns,
        0 * max(switches) AS switches, 0 * max(migrations) AS migrations,
        (SELECT 0 WHERE EXISTS (SELECT * FROM meta WHERE key = 'sample_hz' AND value > 0)
            OR EXISTS (SELECT * FROM sample)) AS samples,
        (SELECT 'running' FROM meta WHERE key = 'states') AS state
    FROM usage),
summed AS MATERIALIZED (
    SELECT shown.id, count(u.tenant) AS rows, sum(cpu_ns) AS cpu_ns, sum(wait_ns) AS wait_ns,
        sum(quota_ns) AS quota_ns, sum(switches) AS switches, sum(migrations) AS migrations,
        (SELECT sum(count) FROM sample WHERE sample.tenant = shown.id) AS samples
    FROM shown LEFT JOIN usage AS u ON u.tenant = shown.id
    GROUP BY shown.id),
-- A tenant that was in several states other than running is given the longest, and for that the
-- longest of the reasons that are known.
spell AS MATERIALIZED (
    SELECT tenant, state, reason FROM (
        SELECT *, row_number() OVER (PARTITION BY tenant
            ORDER BY all_ns DESC, state, reason IN ('unknown', 'dirty-logging'), state_ns DESC) AS place
        FROM (SELECT s.*, sum(state_ns) OVER (PARTITION BY tenant, state) AS all_ns
            FROM window, state AS s
            WHERE reason NOT IN ('starting', 'shutdown') OR 2 * state_ns >= duration_ns))
    WHERE place = 1)
SELECT name AS tenant, key AS tenant_key, kind, runtime, runtime_id AS id,
    iif(rows, s.cpu_ns, zero.cpu_ns) AS cpu_ns,
    iif(rows, s.wait_ns, zero.wait_ns) AS wait_ns,
    iif(rows, s.quota_ns, zero.quota_ns) AS quota_ns,
    iif(rows, s.switches, zero.switches) AS switches,
    iif(rows, s.migrations, zero.migrations) AS migrations,
    coalesce(s.samples, iif(s.cpu_ns AND s.id IN unsampled, NULL, zero.samples)) AS samples,
    coalesce(spell.state, iif(kind IN ('vm', 'container'), zero.state, NULL)) AS state,
    spell.reason AS state_reason
FROM zero CROSS JOIN window AS w CROSS JOIN summed AS s CROSS JOIN tenant AS t ON t.id = s.id
    LEFT JOIN spell ON spell.tenant = t.id
WHERE rows OR s.samples
    OR (kind IN ('vm', 'container') AND t.id IN present)
ORDER BY s.cpu_ns + coalesce(s.wait_ns, 0) DESC, s.samples DESC, name, key
