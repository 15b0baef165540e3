-- Readers may look in while we write.
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;

-- The store also checkpoints by the clock.
PRAGMA wal_autocheckpoint = 200;
PRAGMA journal_size_limit = 1048576;

PRAGMA temp_store = MEMORY;
