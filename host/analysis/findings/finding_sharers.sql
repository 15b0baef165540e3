-- Who used a twentieth or more of the shared limit under which the victim :id waited. One stands out
-- if it used well over what the victim did; the victim, if it used well over what the next did.
WITH used AS MATERIALIZED (
    SELECT culprit, total(wait_ns) / total(total(wait_ns)) OVER () AS used_share
    FROM throttle WHERE tenant = :id AND cause = 'shared-quota' AND cgroup_bytes = :cgroup_bytes
    GROUP BY culprit)
SELECT t.*, used_share, used_share > over_share * (SELECT coalesce(max(used_share), 0) FROM used
    WHERE (culprit = :id) != (t.id = :id)) AS stands_out
FROM threshold, used JOIN fact_named AS t ON t.id = culprit
WHERE used_share >= 0.05
ORDER BY used_share DESC, key
LIMIT 3
