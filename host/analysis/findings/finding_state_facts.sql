-- The spells that tenants spent paused, migrating, or losing memory to a balloon.
DROP TABLE IF EXISTS temp.fact_spell;
CREATE TEMP TABLE fact_spell AS
WITH whole AS MATERIALIZED (
    SELECT s.tenant, s.state, s.reason, s.state_ns, s.bytes,
        s.state_ns >= duration_ns AS is_throughout
    FROM window, state AS s CROSS JOIN shown ON shown.id = s.tenant
    WHERE s.reason NOT IN ('starting', 'shutdown', 'deflating')),
-- Without libvirt, a balloon shows in the pages that the VMM gives back. It gives back others too
-- where the guest reports its free pages, and in some migrations.
unmapped AS MATERIALIZED (
    SELECT u.tenant FROM state_threshold, unmap AS u CROSS JOIN shown ON shown.id = u.tenant
    WHERE cause = 'balloon' AND (balloon = 'plain' OR io_threads IS NULL)
        AND u.tenant NOT IN (SELECT tenant FROM state WHERE state != 'paused')
    GROUP BY u.tenant HAVING total(bytes) >= balloon_mib << 20),
part AS (
    SELECT tenant, state, reason, start_ns, end_ns, state_ns, bytes
    FROM window, whole WHERE is_throughout
    UNION ALL
    SELECT tenant, state, reason, start_ns, end_ns, state_ns, bytes
    FROM (SELECT NULL FROM whole WHERE NOT is_throughout LIMIT 1) CROSS JOIN state_over_time
    WHERE (tenant, state, reason) IN (SELECT tenant, state, reason FROM whole WHERE NOT is_throughout)
    UNION ALL
    SELECT tenant, 'ballooning', 'unmapped', start_ns, end_ns, end_ns - start_ns, bytes
    FROM (SELECT NULL FROM unmapped LIMIT 1) CROSS JOIN unmap_over_time
    WHERE cause = 'balloon' AND tenant IN unmapped),
marked AS (
    SELECT *, coalesce(start_ns - lag(end_ns) OVER own >= incident_gap_s * 1e9, 1) AS is_first
    FROM threshold, part WINDOW own AS (PARTITION BY tenant, state ORDER BY start_ns)),
-- Spells that keep coming are told of together.
numbered AS MATERIALIZED (
    SELECT tenant, state, reason, start_ns, end_ns, state_ns, bytes, is_first,
        iif(sum(is_first) OVER own > 3, 0, sum(is_first) OVER (own ORDER BY start_ns)) AS spell
    FROM marked WINDOW own AS (PARTITION BY tenant, state)),
-- libvirt's reason may come a little after the one that a look at the process gave.
reasoned AS (
    SELECT tenant, state, spell, reason,
        row_number() OVER (PARTITION BY tenant, state, spell
            ORDER BY reason IN ('unknown', 'dirty-logging'), total(state_ns) DESC) AS place
    FROM numbered GROUP BY tenant, state, spell, reason),
by_interval AS (
    SELECT tenant, state, spell, start_ns, end_ns, total(state_ns) AS state_ns,
        total(bytes) AS bytes, sum(is_first) AS times,
        start_ns = min(start_ns) OVER one AS begins, start_ns = max(start_ns) OVER one AS ends
    FROM numbered GROUP BY tenant, state, spell, start_ns
    WINDOW one AS (PARTITION BY tenant, state, spell))
SELECT tenant AS id, state, reason, total(state_ns) AS state_ns, total(bytes) AS bytes,
    sum(times) AS times,
    min(iif(begins AND NOT ends, i.end_ns - state_ns, i.start_ns)) AS start_ns,
    max(iif(ends AND NOT begins, i.start_ns + state_ns, i.end_ns)) AS end_ns,
    max(i.end_ns >= w.end_ns AND state_ns >= 0.99 * (i.end_ns - i.start_ns)) AS goes_on,
    min(total(state_ns) / duration_ns, 1) AS impact
FROM window AS w, by_interval AS i JOIN reasoned USING (tenant, state, spell)
WHERE place = 1
GROUP BY tenant, state, spell
