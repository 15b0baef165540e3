-- What each tenant had in one step. Its blocked time is that of LOSING_ROLE, in lost.h.
SELECT key, total(cpu_ns), total(wait_ns), total(blocked_ns), max(stall_ns)
FROM (SELECT tenant, cpu_ns, wait_ns, 0 AS blocked_ns, 0 AS stall_ns FROM usage
    UNION ALL SELECT tenant, 0, 0, blocked_ns, 0 FROM blocked_time WHERE role IN ('vcpu', 'task')
    UNION ALL SELECT tenant, 0, 0, 0, duration_ns FROM stall
    UNION ALL SELECT tenant, 0, 0, 0, wait_max_ns FROM wait WHERE stalls) AS part
CROSS JOIN shown ON shown.id = part.tenant
GROUP BY shown.id
