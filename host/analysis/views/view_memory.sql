-- Levels are means of the window's readings. The counts are over span_ns, which runs from one
-- reading to another, and so may differ from the window.
WITH remote AS MATERIALIZED (
    SELECT tenant, max(0, 1 - sum(min(memory_share, run_share))) AS fraction FROM node_share
    GROUP BY tenant)
SELECT name AS tenant, key AS tenant_key, resident_bytes / readings AS resident_bytes,
    swapped_bytes / readings AS swapped_bytes, huge_bytes / huge_readings AS huge_bytes,
    merged_bytes / merged_readings AS merged_bytes,
    balloon_bytes / balloon_readings AS balloon_bytes,
    iif((SELECT value FROM meta WHERE key = 'has_nodes') = 0, 0.0, round(fraction, 4))
        AS remote_fraction,
    major_faults, pressure_ns, span_ns,
    (SELECT coalesce(sum(bytes), 0) FROM reclaim AS r WHERE r.tenant = f.tenant)
        * (SELECT 1 FROM meta WHERE key = 'measures_reclaim' AND value) AS reclaim_bytes
FROM shown CROSS JOIN footprint AS f ON f.tenant = shown.id
LEFT JOIN remote ON remote.tenant = f.tenant
WHERE readings > 0
ORDER BY coalesce(pressure_ns, 0) / 10000000 DESC, swapped_bytes DESC, resident_bytes DESC, name, key
