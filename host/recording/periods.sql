-- The intervals from the one around ?2 on, and whether the end of each lies inside no block of a
-- detail series. Each bit of ?1 is such a series.
WITH RECURSIVE series (id) AS (SELECT 0 UNION ALL SELECT id + 1 FROM series WHERE ?1 >> id > 1),
detail AS MATERIALIZED (SELECT id FROM series WHERE ?1 >> id & 1)
SELECT start_ns, end_ns, NOT EXISTS (
    SELECT * FROM detail
    WHERE i.end_ns < (SELECT end_ns FROM block
        WHERE series = detail.id AND is_rollup = 0 AND start_ns < i.end_ns
        ORDER BY start_ns DESC))
FROM interval AS i
WHERE start_ns >= coalesce((SELECT max(start_ns) FROM interval WHERE start_ns BETWEEN 0 AND ?2), 0)
ORDER BY start_ns
