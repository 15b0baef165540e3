-- The start of the first interval that meets the span from :start to :end, and the end of the last.
-- With a :meeting of 0 the span must hold its middle, with 1 half a second of it will do, and with 2
-- any of it. Only a few intervals at either end are read.
WITH met AS NOT MATERIALIZED (
    SELECT start_ns, end_ns FROM main.interval
    WHERE start_ns BETWEEN
            coalesce((SELECT max(start_ns) FROM main.interval WHERE start_ns BETWEEN 0 AND :start), 0)
            AND :end
        AND end_ns > start_ns
        AND ((start_ns + end_ns) / 2 BETWEEN :start AND :end
            OR :meeting = 1 AND min(end_ns, :end) - max(start_ns, :start) >= 5e8
            OR :meeting = 2 AND end_ns > :start AND (start_ns < :end OR start_ns = :start)))
SELECT (SELECT start_ns FROM met ORDER BY start_ns LIMIT 1),
    (SELECT end_ns FROM met ORDER BY start_ns DESC LIMIT 1)
