-- Drops the past. The writer has put where it ends in temp.past: a time, and the first id to keep.
DELETE FROM interval WHERE start_ns < (SELECT end_ns FROM past);
DELETE FROM block WHERE start_ns < (SELECT end_ns FROM past);
DELETE FROM tenant WHERE gone_ns < (SELECT start_ns FROM past);
DELETE FROM vcpu WHERE gone_ns < (SELECT start_ns FROM past);
DELETE FROM incident WHERE end_ns < (SELECT start_ns FROM past);
DELETE FROM former_pinning WHERE until_ns < (SELECT end_ns FROM past);
DELETE FROM guest_resource WHERE tenant NOT IN (SELECT id FROM tenant);
DELETE FROM warning WHERE last_ns < (SELECT end_ns FROM past)
    OR (tenant NOT NULL AND tenant NOT IN (SELECT id FROM tenant));
-- The names of writer_epoch_name() have their ids raised by 2^32.
DELETE FROM name WHERE id >= 1 << 32 AND id < (1 << 32) + (SELECT end_id FROM past);
DELETE FROM process WHERE id < (SELECT end_id FROM past);
DELETE FROM module WHERE id < (SELECT end_id FROM past);
DELETE FROM frame WHERE id < (SELECT end_id FROM past);
DELETE FROM inlined WHERE frame < (SELECT end_id FROM past);
DELETE FROM stack WHERE id < (SELECT end_id FROM past);
DROP TABLE past;
