-- docs/memory.md has the same table, and a test compares them.
CREATE TEMP VIEW IF NOT EXISTS memory_threshold AS SELECT
    0.10 AS memory_share,  -- of the time that a tenant wanted to run, stalled for memory
    0.05 AS memory_load,   -- of one CPU, which those stalls must also come to
    0.30 AS remote_share,  -- of a tenant's memory, on other nodes than it runs on
    64 AS remote_mib;      -- which that memory must also come to
