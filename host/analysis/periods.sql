-- The intervals whose end lies inside no block of the detail series :blame or :sample.
SELECT end_ns FROM interval AS i
WHERE NOT EXISTS (
    SELECT * FROM (SELECT :blame AS id UNION ALL SELECT :sample) AS detail
    WHERE i.end_ns < (SELECT end_ns FROM block
        WHERE series = detail.id AND is_rollup = 0 AND start_ns < i.end_ns
        ORDER BY start_ns DESC))
ORDER BY start_ns
