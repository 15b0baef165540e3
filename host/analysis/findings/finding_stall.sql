-- One case for all the long stalls that a tenant had from one source. Threads that stall together
-- count as one time. A victim whose waits are not explained is left to the warning that says so.
WITH stalls AS (
    SELECT *, coalesce(began_ns >= max(began_ns + length_ns) OVER (PARTITION BY id, cause, culprit,
        process ORDER BY began_ns ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), 1) AS is_first
    FROM fact_stall WHERE id IN fact_worst OR id NOT IN (SELECT id FROM fact_victim)),
source AS (
    SELECT id, cause, culprit, process, sum(is_first) AS times, total(stalled_ns) AS stalled_ns,
        max(length_ns) AS longest_ns, began_ns, host_tid, role, vcpu, stack, has_ended
    FROM stalls GROUP BY id, cause, culprit, process),
extent AS (
    SELECT id, cause, culprit, process, min(began_ns) AS start_ns,
        max(began_ns + length_ns) AS end_ns
    FROM fact_stall GROUP BY id, cause, culprit, process)
SELECT s.id, stalled_ns / max(wanted_ns, w.duration_ns) AS impact, e.start_ns, e.end_ns,
    longest_ns >= critical_stall_ms * 1e6 AND s.cause != 'paused' AS is_critical, s.cause, s.culprit,
    s.process, times, stalled_ns, wanted_ns, longest_ns, began_ns, host_tid, role, has_ended, stack,
    (SELECT vcpu FROM vcpu WHERE vcpu.id = s.vcpu) AS vcpu
FROM threshold, window AS w, source AS s
JOIN extent AS e ON e.id = s.id AND e.cause = s.cause AND e.culprit IS s.culprit
    AND e.process IS s.process
JOIN fact_tenant AS t ON t.id = s.id
ORDER BY longest_ns DESC, s.id
LIMIT (SELECT stall_cases FROM threshold)
