-- Those whom the victim :id waited behind, for one cause. Only a large one is worth limiting.
SELECT *, iif(cpu_ns >= culprit_load * duration_ns, cpu_ns / duration_ns / 2, NULL) AS limit_cpus
FROM threshold, window,
    (SELECT t.*, wait_ns, (SELECT total(cpu_ns) FROM usage WHERE usage.tenant = t.id) AS cpu_ns
    FROM fact_blame JOIN fact_named AS t ON t.id = culprit
    WHERE fact_blame.id = :id AND cause = :cause)
ORDER BY wait_ns DESC, key
LIMIT 3
