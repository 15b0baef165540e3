-- What :culprit ran the most while the victim :id waited; for the host, in which process too. A CPU
-- that idled kept nobody waiting.
WITH ran AS (
    SELECT iif(kind = 'host', p.name, NULL) AS process, s.count,
        coalesce((SELECT function FROM inlined WHERE inlined.frame = f.id ORDER BY depth DESC),
            f.function) AS function
    FROM victim_sample AS s CROSS JOIN tenant AS t ON t.id = s.tenant
    LEFT JOIN process AS p ON p.id = s.process
    LEFT JOIN stack ON stack.id = s.stack LEFT JOIN frame AS f ON f.id = stack.frame
    WHERE victim = :id AND s.tenant = :culprit AND p.host_pid IS NOT 0)
SELECT process, function FROM ran GROUP BY process, function
ORDER BY total(total(count)) OVER (PARTITION BY process) DESC, total(count) DESC, process, function
LIMIT 1
