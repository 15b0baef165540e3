-- The process of :culprit that ran the most while the victim :id waited, its share of the samples,
-- and its hottest function. A CPU that idled kept nobody waiting. With no samples, a stall may tell.
WITH ran AS (
    SELECT p.name AS process, s.count,
        coalesce((SELECT function FROM inlined WHERE inlined.frame = f.id ORDER BY depth DESC),
            f.function) AS function
    FROM victim_sample AS s LEFT JOIN process AS p ON p.id = s.process
    LEFT JOIN stack ON stack.id = s.stack LEFT JOIN frame AS f ON f.id = stack.frame
    WHERE victim = :id AND s.tenant = :culprit AND p.host_pid IS NOT 0)
SELECT process, function,
    total(total(count)) OVER (PARTITION BY process) / total(total(count)) OVER () AS share
FROM (SELECT * FROM ran
    UNION ALL
    SELECT process, part_ns, NULL FROM stall
    WHERE tenant = :id AND culprit = :culprit AND NOT EXISTS (SELECT * FROM ran))
GROUP BY process, function
ORDER BY share DESC, total(count) DESC, process, function
LIMIT 1
