-- Those whom the victim :id waited behind, for one cause.
SELECT t.*, wait_ns, (SELECT total(cpu_ns) FROM usage WHERE usage.tenant = t.id) AS cpu_ns
FROM fact_blame JOIN fact_named AS t ON t.id = culprit
WHERE fact_blame.id = :id AND cause = :cause
ORDER BY wait_ns DESC, key
LIMIT 3
