SELECT cpu, name AS tenant, key AS tenant_key, run_ns, wait_ns,
    (SELECT steal_ns FROM cpu_time WHERE cpu_time.cpu = placement.cpu) AS cpu_steal_ns
FROM shown CROSS JOIN placement ON placement.tenant = shown.id
ORDER BY sum(wait_ns) OVER (PARTITION BY cpu) DESC, cpu, run_ns + coalesce(wait_ns, 0) DESC, key
