-- Halts are idleness, and PAUSE has a rule of its own.
SELECT t.id, 1.0 * handling_ns / max(cpu_ns, duration_ns) AS impact, reason, count, handling_ns,
    cpu_ns
FROM threshold, window, fact_tenant AS t CROSS JOIN exit ON exit.tenant = t.id
WHERE count >= storm_rate * duration_ns / 1e9 AND handling_ns >= storm_share * cpu_ns
    AND cpu_ns >= busy_load * duration_ns
    AND reason NOT LIKE '%hlt' AND reason NOT LIKE 'mwait%' AND reason NOT LIKE 'pause%'
