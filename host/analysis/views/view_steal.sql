WITH
-- Totals are counted and the split is sampled, so the totals decide: blame that exceeds a wait is
-- scaled down to it, and what blame leaves over is unattributed.
waited AS MATERIALIZED (
    SELECT shown.id AS victim, role, wait_ns, min(coalesce(quota_ns, 0), wait_ns) AS quota_ns,
        (SELECT total(b.wait_ns) FROM blame AS b WHERE b.victim = shown.id AND b.role IS u.role)
            AS blamed_ns
    FROM shown CROSS JOIN usage AS u ON u.tenant = shown.id
    WHERE wait_ns > 0),
explained AS MATERIALIZED (
    SELECT w.victim, w.role, cause, culprit,
        CAST(b.wait_ns * min(1, (w.wait_ns - quota_ns) / blamed_ns) AS INTEGER) AS wait_ns
    FROM waited AS w CROSS JOIN blame AS b ON b.victim = w.victim AND b.role IS w.role
    UNION ALL
    SELECT victim, role, 'quota', NULL, quota_ns FROM waited),
part AS (
    SELECT * FROM explained
    UNION ALL
    SELECT victim, role, 'unattributed', NULL, sum(wait_ns)
    FROM (SELECT victim, role, wait_ns FROM waited
        UNION ALL
        SELECT victim, role, -wait_ns FROM explained)
    GROUP BY victim, role)
SELECT v.name AS victim, v.key AS victim_key, role, cause, c.name AS culprit, c.key AS culprit_key,
    wait_ns
FROM filter CROSS JOIN part CROSS JOIN tenant AS v ON v.id = part.victim
LEFT JOIN tenant AS c ON c.id = part.culprit
WHERE wait_ns > 0 AND (filter.victim IS NULL OR NOT filter.has_tenants OR c.id IN matching)
ORDER BY wait_ns DESC, v.name, v.key, role, cause, c.key
