-- The most that those who stalled under the limit :limit_cgroup, or reclaimed for it, had in swap.
SELECT total(bytes) AS swapped_bytes
FROM (SELECT max(swapped_bytes / readings) AS bytes FROM footprint_over_time
    WHERE tenant IN (SELECT tenant FROM shortage WHERE cgroup = :limit_cgroup
        UNION SELECT tenant FROM reclaim WHERE cgroup = :limit_cgroup)
    GROUP BY tenant)
