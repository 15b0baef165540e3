WITH
share AS MATERIALIZED (SELECT * FROM node_share),
remote AS (
    SELECT tenant AS id, 1 - sum(min(memory_share, run_share)) AS remote_fraction FROM share
    GROUP BY tenant),
home AS (SELECT tenant AS id, node, max(memory_share) AS home_share FROM share GROUP BY tenant),
away AS (
    SELECT tenant AS id, node, run_share, max(run_share - memory_share) FROM share GROUP BY tenant)
-- The time that it costs is not measured, so its impact only ranks it, below any that is.
SELECT id, remote_fraction / 10 AS impact, remote_fraction, home.node AS home_node, home_share,
    away.node AS away_node, away.run_share AS away_share,
    resident_bytes / readings AS resident_bytes,
    (SELECT total(idle) FROM fact_cpu WHERE node = home.node) AS home_idle_cpus,
    away.run_share * cpu_ns / duration_ns AS away_cpus
FROM threshold, memory_threshold, window, remote CROSS JOIN fact_tenant USING (id)
JOIN home USING (id) JOIN away USING (id) CROSS JOIN footprint ON tenant = id
WHERE remote_fraction >= remote_share AND cpu_ns >= busy_load * duration_ns
    AND remote_fraction * resident_bytes / readings >= remote_mib * 1048576
ORDER BY remote_fraction * cpu_ns DESC, id
LIMIT (SELECT victims FROM threshold)
