-- A window has the settings of its latest run, but lacks what any of its runs did not measure.
DELETE FROM main.meta;
INSERT INTO main.meta
WITH seen AS (SELECT id FROM run, window AS w WHERE run.start_ns < w.end_ns AND run.end_ns > w.start_ns)
SELECT key, value FROM (
    SELECT key, value, min(run) FROM run_meta WHERE run IN seen
    GROUP BY key HAVING count(*) = (SELECT count(*) FROM seen) OR key = 'reach_ns');
