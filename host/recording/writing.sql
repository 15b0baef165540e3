-- Readers may look in while we write.
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;

-- The store checkpoints by the clock.
PRAGMA wal_autocheckpoint = 0;
PRAGMA journal_size_limit = 1048576;

-- Some builds wipe what is deleted, which would put all of a dropped past in the journal.
PRAGMA secure_delete = OFF;

-- Rows are added at the tables' ends, and few are touched again.
PRAGMA cache_size = -512;
PRAGMA temp_store = MEMORY;

-- Tenants and vCPUs are born in the interval in which they are first put.
CREATE TEMP VIEW now AS
SELECT coalesce((SELECT end_ns FROM interval ORDER BY start_ns DESC), 0) AS now_ns;
CREATE TEMP TRIGGER tenant_born AFTER INSERT ON tenant WHEN new.born_ns IS NULL BEGIN
    UPDATE tenant SET born_ns = (SELECT now_ns FROM now) WHERE id = new.id;
END;
CREATE TEMP TRIGGER vcpu_born AFTER INSERT ON vcpu WHEN new.born_ns IS NULL BEGIN
    UPDATE vcpu SET born_ns = (SELECT now_ns FROM now) WHERE id = new.id;
END;
