-- Where the thread slept in a block, or else what its culprit ran the most.
SELECT coalesce((SELECT function FROM inlined WHERE inlined.frame = f.id ORDER BY depth DESC),
        f.function) AS function
FROM (SELECT :stack AS stack, 1 AS count WHERE :stack NOT NULL
    UNION ALL
    SELECT stack, count FROM stall_sample
    WHERE host_tid = :host_tid AND began_ns = coalesce(:began_ns, 0) AND :stack IS NULL) AS s
JOIN stack ON stack.id = s.stack JOIN frame AS f ON f.id = stack.frame
GROUP BY 1
ORDER BY total(count) DESC, 1
LIMIT 1
