-- The blocks of series ?1 that make up the window from ?2 to ?3. With ?4, roll-ups stand in for the
-- blocks that they cover; those in a window always adjoin.
WITH rolled AS (
    SELECT coalesce(min(start_ns), ?2) AS start_ns, coalesce(max(end_ns), ?2) AS end_ns
    FROM main.block
    WHERE ?4 AND series = ?1 AND is_rollup = 1 AND start_ns >= ?2 AND end_ns <= ?3
), spans (is_rollup, start_ns, end_ns) AS (
    SELECT 0, ?2, start_ns FROM rolled WHERE start_ns > ?2
    UNION ALL SELECT 1, start_ns, end_ns FROM rolled WHERE end_ns > start_ns
    UNION ALL SELECT 0, end_ns, ?3 FROM rolled
)
SELECT block.rowid, block.is_rollup, block.start_ns, block.end_ns
FROM spans CROSS JOIN main.block
WHERE series = ?1 AND block.is_rollup = spans.is_rollup
  AND block.start_ns BETWEEN spans.start_ns AND spans.end_ns AND block.end_ns <= spans.end_ns
  AND block.start_ns <= block.end_ns
