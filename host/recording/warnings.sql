-- The warnings that hold in the window, each once. A recording with no interval has them all.
SELECT text
FROM window AS w CROSS JOIN warning LEFT JOIN main.tenant AS t ON t.id = warning.tenant
WHERE text NOT NULL AND (w.end_ns = 0
    OR (time_ns < w.end_ns AND coalesce(last_ns, t.gone_ns, w.start_ns) >= w.start_ns))
GROUP BY text ORDER BY min(warning.id)
