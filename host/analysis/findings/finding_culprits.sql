-- Those whom the victim :id waited behind, with the one to blame first.
--
-- A victim waits in proportion to what its rival runs, and under a limit may meet all of that. This
-- gives the limit that would relieve it.
-- That is worth advising only if the rival is large, does its own work, spends much of its time in
-- the victim's way, and is all that is. cgroup v1 refuses a VM a limit below that of a vCPU.
SELECT *,
    iif(own_load >= culprit_load AND own_load > indirect_load
        AND wait_ns >= own_load * max(1, own_load) * duration_ns / 8
        AND queued_ns - wait_ns < wait_share * runnable_ns
        AND NOT EXISTS (SELECT * FROM vcpu WHERE cgroup_version = 1 AND tenant = c.id
            AND 1.0 * quota_us / vcpu.period_us > fair_cpus - 0.01),
        fair_cpus, NULL) AS limit_cpus
FROM threshold, window,
    (SELECT t.*, r.wait_ns, rank, reason, own_load, indirect_load, load, load_before, load_there,
        weight, victim_load, victim_weight, has_victim_risen, is_given_way, queued_ns, runnable_ns,
        max(0.01, round(capped_share * runnable_ns * min(own_load / r.wait_ns, 1.0 / duration_ns), 2))
            AS fair_cpus
    FROM threshold, window, fact_rival AS r JOIN fact_named AS t USING (id)
    JOIN fact_tenant AS v ON v.id = victim
    WHERE victim = :id AND r.wait_ns >= 0.01 * wanted_ns) AS c
ORDER BY rank
LIMIT 3
