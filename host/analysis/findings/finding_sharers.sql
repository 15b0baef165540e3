-- Who used a twentieth or more of the shared limit under which the victim :id waited.
SELECT t.*, used_share
FROM (SELECT culprit, total(wait_ns) / total(total(wait_ns)) OVER () AS used_share
    FROM throttle WHERE tenant = :id AND cause = 'shared-quota' AND cgroup_bytes = :cgroup_bytes
    GROUP BY culprit)
JOIN fact_named AS t ON t.id = culprit
WHERE used_share >= 0.05
ORDER BY used_share DESC, key
LIMIT 3
