-- Those whom the victim :id waited behind, for one cause. Only a large one is worth limiting, and
-- cgroup v1 refuses a VM a limit below that of one of its vCPUs.
SELECT *,
    iif(cpu_ns >= culprit_load * duration_ns AND NOT EXISTS (SELECT * FROM vcpu
            WHERE cgroup_version = 1 AND tenant = c.id
                AND 1.0 * quota_us / vcpu.period_us > cpu_ns / duration_ns / 2 - 0.01),
        cpu_ns / duration_ns / 2, NULL) AS limit_cpus
FROM threshold, window,
    (SELECT t.*, wait_ns, (SELECT total(cpu_ns) FROM usage WHERE usage.tenant = t.id) AS cpu_ns
    FROM fact_blame JOIN fact_named AS t ON t.id = culprit
    WHERE fact_blame.id = :id AND cause = :cause) AS c
ORDER BY wait_ns DESC, key
LIMIT 3
