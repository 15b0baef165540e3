WITH
waited AS MATERIALIZED (
    SELECT shown.id AS victim, name, key, role, min(coalesce(quota_ns, 0), wait_ns) AS quota_ns,
        max(wait_ns - coalesce(quota_ns, 0), 0) AS queued_ns,
        (SELECT total(b.wait_ns) FROM blame AS b WHERE b.victim = shown.id AND b.role IS u.role)
            AS blamed_ns
    FROM shown CROSS JOIN usage AS u ON u.tenant = shown.id
    WHERE wait_ns > 0),
-- Totals are counted and the split is sampled, so the totals decide: blame that exceeds a wait is
-- scaled down to it, and what blame leaves over is unattributed.
part AS (
    SELECT name, key, w.role, cause, culprit,
        CAST(wait_ns * min(1, queued_ns / blamed_ns) AS INTEGER) AS wait_ns
    FROM waited AS w CROSS JOIN blame AS b ON b.victim = w.victim AND b.role IS w.role
    UNION ALL
    SELECT name, key, w.role, cause, culprit, sum(wait_ns)
    FROM waited AS w CROSS JOIN throttle AS t ON t.tenant = w.victim AND t.role IS w.role
    WHERE cause = 'shared-quota'
    GROUP BY w.victim, w.role, culprit
    UNION ALL
    SELECT name, key, role, 'quota', NULL, quota_ns - (SELECT coalesce(sum(wait_ns), 0)
        FROM throttle AS t WHERE t.tenant = w.victim AND t.role IS w.role AND cause = 'shared-quota')
    FROM waited AS w
    UNION ALL
    SELECT name, key, role, 'unattributed', NULL,
        queued_ns - iif(blamed_ns <= queued_ns, CAST(blamed_ns AS INTEGER),
            (SELECT sum(CAST(wait_ns * (queued_ns / blamed_ns) AS INTEGER))
            FROM blame AS b WHERE b.victim = w.victim AND b.role IS w.role))
    FROM waited AS w)
SELECT part.name AS victim, part.key AS victim_key, role, cause, c.name AS culprit,
    c.key AS culprit_key, wait_ns
FROM part CROSS JOIN filter LEFT JOIN tenant AS c ON c.id = part.culprit
WHERE wait_ns > 0 AND (filter.victim IS NULL OR NOT filter.has_tenants OR c.id IN matching)
ORDER BY wait_ns DESC, part.name, part.key, role, cause, c.key
