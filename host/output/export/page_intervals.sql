-- The window's intervals, and whether a roll-up ends with each. One that is long is as good as one.
SELECT i.start_ns, i.end_ns, i.end_ns - i.start_ns >= :long_ns
    OR i.end_ns IN (SELECT end_ns FROM block WHERE series = 0 AND is_rollup = 1)
FROM window AS w CROSS JOIN interval AS i
WHERE i.start_ns >= w.start_ns AND i.end_ns > i.start_ns AND i.end_ns <= w.end_ns
ORDER BY i.start_ns
