SELECT id, quota_ns / max(runnable_ns, duration_ns) AS impact, cpu_ns, quota_ns, runnable_ns,
    1.0 * quota_us / period_us AS limit_cpus,
    (SELECT min(1.0 * quota_us / period_us) FROM fact_vcpu WHERE fact_vcpu.id = t.id)
        AS vcpu_limit_cpus,
    (SELECT total(quota_ns) FROM usage WHERE usage.tenant = t.id AND role = 'vcpu') AS vcpu_quota_ns,
    (SELECT nullif(count(*), 0) FROM cpu) AS host_cpus
FROM threshold, window, fact_tenant AS t JOIN tenant USING (id)
WHERE quota_ns >= wait_share * runnable_ns AND quota_ns >= wait_load * duration_ns
