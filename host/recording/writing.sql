-- Readers may look in while we write.
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;

-- Each transaction goes on into the file, so a copy of the file alone lacks next to nothing.
PRAGMA wal_autocheckpoint = 1;
PRAGMA journal_size_limit = 1048576;

PRAGMA temp_store = MEMORY;
