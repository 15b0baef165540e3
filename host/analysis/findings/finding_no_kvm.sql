SELECT id, 0 AS is_critical, min(cpu_ns / duration_ns, 1) AS impact, cpu_ns,
    (SELECT count(*) FROM vcpu WHERE vcpu.tenant = emulated.id) AS vcpus
FROM window,
    (SELECT id, (SELECT total(cpu_ns) FROM usage WHERE tenant = shown.id AND role = 'vcpu') AS cpu_ns
    FROM shown WHERE accelerator = 'tcg' AND id IN present) AS emulated
