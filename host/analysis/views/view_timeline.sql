SELECT start_ns, end_ns, name AS tenant, key AS tenant_key, cpu_ns, wait_ns, quota_ns
FROM (SELECT start_ns, end_ns, tenant, sum(cpu_ns) AS cpu_ns, sum(wait_ns) AS wait_ns,
        sum(quota_ns) AS quota_ns
    FROM usage_over_time
    WHERE +tenant IN subject
    GROUP BY start_ns, tenant) AS u
CROSS JOIN tenant AS t ON t.id = u.tenant
