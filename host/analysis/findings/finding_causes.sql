-- Each cause that is worth a finding, from fact_steal, which holds the steal view's rows. Where only
-- their sum passes the thresholds, the largest speaks for them all.

DROP TABLE IF EXISTS temp.fact_blame;
CREATE TEMP TABLE fact_blame AS
SELECT v.id, iif(cause IN ('neighbour', 'self', 'host'), cause, 'other') AS cause,
    c.id AS culprit, total(wait_ns) AS wait_ns, total(iif(cause = 'wakeup', wait_ns, 0)) AS wakeup_ns,
    total(iif(cause = 'forced-idle', wait_ns, 0)) AS forced_idle_ns
FROM fact_steal JOIN tenant AS v ON v.key = victim_key LEFT JOIN tenant AS c ON c.key = culprit_key
WHERE cause NOT IN ('quota', 'shared-quota')
GROUP BY 1, 2, 3;

DROP TABLE IF EXISTS temp.fact_cause;
CREATE TEMP TABLE fact_cause AS
SELECT id, cause, cause_ns, wakeup_ns, forced_idle_ns,
    cause_ns / max(runnable_ns, duration_ns) AS impact, cpu_ns, wait_ns, runnable_ns,
    p.cpus, spare_cpus, spare_cpu, p.spare_idle, is_near, is_repinned
FROM threshold AS limits, window,
    (SELECT id, cause, total(wait_ns) AS cause_ns, total(wakeup_ns) AS wakeup_ns,
        total(forced_idle_ns) AS forced_idle_ns,
        row_number() OVER (PARTITION BY id ORDER BY total(wait_ns) DESC) AS rank
    FROM fact_blame GROUP BY id, cause)
JOIN fact_victim AS v USING (id) LEFT JOIN fact_pinned AS p USING (id)
WHERE rank = 1 OR (cause_ns >= wait_share * runnable_ns AND cause_ns >= wait_load * duration_ns);
