-- The intervals in which each tenant waited much. Where the recording has no list of them, all its
-- totals are read, unless there are too many.
SELECT victim, start_ns, end_ns, wait_ns
FROM heavy_wait_over_time WHERE victim IN (SELECT id FROM fact_tenant)
UNION ALL
SELECT tenant, start_ns, end_ns, total(wait_ns)
FROM (SELECT * FROM threshold, fact_intervals WHERE NOT are_listed AND are_few LIMIT 1)
CROSS JOIN usage_over_time
WHERE tenant IN (SELECT id FROM fact_tenant, threshold WHERE wait_ns >= incident_ms * 1e6)
GROUP BY start_ns, tenant
HAVING total(wait_ns) >= wait_load * (end_ns - start_ns)
    AND total(wait_ns) >= wait_share * (total(cpu_ns) + total(wait_ns))
