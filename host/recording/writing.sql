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
