-- Drops the past. The writer has put where it ends in temp.past: a time, and the first id to keep.
DELETE FROM interval WHERE start_ns < (SELECT end_ns FROM past);
DELETE FROM block WHERE start_ns < (SELECT end_ns FROM past);
DELETE FROM warning WHERE time_ns < (SELECT end_ns FROM past);
DELETE FROM tenant WHERE gone_ns < (SELECT start_ns FROM past);
DELETE FROM vcpu WHERE gone_ns < (SELECT start_ns FROM past);
DELETE FROM process WHERE id < (SELECT end_id FROM past);
DELETE FROM module WHERE id < (SELECT end_id FROM past);
DELETE FROM frame WHERE id < (SELECT end_id FROM past);
DELETE FROM inlined WHERE frame < (SELECT end_id FROM past);
DELETE FROM stack WHERE id < (SELECT end_id FROM past);
DROP TABLE past;
