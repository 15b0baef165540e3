-- Adds to the stacks in temp.wanted their callers, and then the frames and modules of them all.
INSERT OR IGNORE INTO wanted
WITH RECURSIVE chain (id) AS (
    SELECT id FROM wanted WHERE kind = 'stack'
    UNION
    SELECT caller FROM chain CROSS JOIN stack USING (id) WHERE caller NOT NULL)
SELECT 'stack', id FROM chain;

INSERT OR IGNORE INTO wanted
SELECT 'frame', frame FROM wanted CROSS JOIN stack USING (id) WHERE kind = 'stack';

INSERT OR IGNORE INTO wanted
SELECT 'module', module FROM wanted CROSS JOIN frame USING (id) WHERE kind = 'frame';
