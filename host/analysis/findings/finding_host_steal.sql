-- A CPU that idles wants nothing, so steal is set against the rest of its time.
SELECT NULL AS id, total(steal_ns) / total(wall_ns) AS impact, count(*) AS cpus,
    total(steal_ns) AS steal_ns, total(wanted_ns) AS wanted_ns,
    (SELECT count(*) FROM cpu_time) AS host_cpus
FROM threshold, (SELECT *, max(wall_ns - idle_ns, steal_ns) AS wanted_ns FROM cpu_time)
WHERE steal_ns > 0 AND steal_ns >= wait_share * wanted_ns AND steal_ns >= wait_load * wall_ns
GROUP BY NULL
