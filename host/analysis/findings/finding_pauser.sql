-- Who stopped or froze the tenant, if that was seen.
SELECT named.*, thread
FROM blocked_time CROSS JOIN fact_named AS named ON named.id = culprit
WHERE tenant = :id AND cause = 'paused'
GROUP BY culprit, thread ORDER BY total(blocked_ns) DESC LIMIT 1
