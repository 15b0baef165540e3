-- Format 1 has no times of birth, so they are worked out from the whole recording's rows. Tenants got
-- their ids as they were found, so each was there once it, or any later one, had run.
CREATE TEMP TABLE first_run (tenant INTEGER PRIMARY KEY, start_ns INTEGER);
INSERT OR IGNORE INTO first_run SELECT tenant, start_ns FROM usage_over_time WHERE tenant NOT NULL;
INSERT OR IGNORE INTO birth
SELECT id, min(start_ns) OVER (ORDER BY id DESC)
FROM main.tenant AS t LEFT JOIN first_run ON first_run.tenant = t.id;
