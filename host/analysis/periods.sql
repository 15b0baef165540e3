-- The intervals whose end lies inside no block of a detail series. Each bit of :detail is a series.
WITH RECURSIVE series (id) AS (SELECT 0 UNION ALL SELECT id + 1 FROM series WHERE :detail >> id > 1),
detail AS MATERIALIZED (SELECT id FROM series WHERE :detail >> id & 1)
SELECT end_ns FROM interval AS i
WHERE NOT EXISTS (
    SELECT * FROM detail
    WHERE i.end_ns < (SELECT end_ns FROM block
        WHERE series = detail.id AND is_rollup = 0 AND start_ns < i.end_ns
        ORDER BY start_ns DESC))
ORDER BY start_ns
