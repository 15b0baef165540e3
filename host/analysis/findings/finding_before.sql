-- The CPUs that each tenant used in the window, which is the time just before the one being judged.
-- The row of no tenant says that there was such a time.
INSERT INTO fact_before
SELECT tenant, total(cpu_ns) / duration_ns
FROM window,
    (SELECT tenant, cpu_ns FROM usage UNION ALL SELECT tenant, cpu_ns FROM indirect_work
    UNION ALL SELECT 0, 0)
WHERE tenant NOT NULL
GROUP BY tenant
