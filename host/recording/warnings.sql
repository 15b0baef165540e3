-- The warnings that hold in the window, each once. Those that came after the last interval go with it.
SELECT text
FROM window AS w CROSS JOIN warning LEFT JOIN main.tenant AS t ON t.id = warning.tenant
WHERE text NOT NULL AND coalesce(last_ns, t.gone_ns, w.start_ns) >= w.start_ns
    AND (time_ns < w.end_ns OR NOT EXISTS (SELECT * FROM main.interval WHERE start_ns >= w.end_ns))
GROUP BY text ORDER BY min(warning.id)
