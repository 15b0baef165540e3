-- The lost data that could have hidden a finding. A few of many events could not.
WITH loss (what, words, kept) AS (VALUES
    ('events_lost', 'the trace lost events', 0),
    ('events_without_room', 'some threads were not followed', 0),
    ('throttle_clocks_lost', 'some waits for CPU limits were not timed', 0),
    ('exits_lost', 'some exits were lost', (SELECT total(count) FROM exit)),
    ('disk_requests_lost', 'some disk requests were lost',
        (SELECT total(reads + writes) FROM disk)),
    ('interrupts_lost', 'some interrupts were lost', 0))
SELECT group_concat(words, '; ') AS words
FROM threshold, loss JOIN quality_count USING (what) WHERE count > lost_share * kept
