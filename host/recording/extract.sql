-- Follows forget.sql, to make a finished recording of what lies between temp.past and temp.future.
DELETE FROM interval WHERE end_ns > (SELECT start_ns FROM future);
DELETE FROM block WHERE end_ns > (SELECT start_ns FROM future);
DELETE FROM warning WHERE time_ns >= (SELECT start_ns FROM future);
DELETE FROM incident WHERE start_ns >= (SELECT start_ns FROM future);
REPLACE INTO meta VALUES ('finished', 1), ('endless', 0), ('note', (SELECT note FROM future));
VACUUM;
