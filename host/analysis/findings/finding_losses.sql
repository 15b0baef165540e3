-- The lost data that could have hidden a finding.
WITH loss (what, words) AS (VALUES
    ('events_lost', 'the trace lost events'),
    ('events_without_room', 'some threads were not followed'),
    ('throttle_clocks_lost', 'some waits for CPU limits were not timed'),
    ('stalls_unlisted', 'some shorter stalls were only counted'),
    ('exits_lost', 'some exits were lost'),
    ('disk_requests_lost', 'some disk requests were lost'),
    ('interrupts_lost', 'some interrupts were lost'))
SELECT group_concat(words, '; ') AS words
FROM loss JOIN quality_count USING (what) WHERE count > 0
