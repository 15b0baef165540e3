-- A busy tenant, itself under no limit, on the CPUs that :id may use, if those have no time to spare.
WITH
allowed AS (SELECT cpus FROM fact_vcpu WHERE id = :id UNION SELECT cpus FROM tenant WHERE id = :id
    AND NOT EXISTS (SELECT * FROM fact_vcpu WHERE id = :id)),
usable AS MATERIALIZED (
    SELECT cpu, idle FROM fact_cpu
    WHERE EXISTS (SELECT * FROM allowed WHERE has_cpu(cpus, cpu) IS NOT 0))
SELECT t.id
FROM (SELECT * FROM threshold, window WHERE (SELECT sum(idle) FROM usable) < culprit_load LIMIT 1)
CROSS JOIN placement AS p CROSS JOIN tenant AS t ON t.id = p.tenant
WHERE cpu IN (SELECT cpu FROM usable) AND t.id != :id AND kind IN ('vm', 'container')
GROUP BY t.id
HAVING total(run_ns) >= culprit_load * duration_ns
    AND (SELECT total(quota_ns) FROM usage WHERE usage.tenant = t.id) < wait_load * duration_ns
LIMIT 1
