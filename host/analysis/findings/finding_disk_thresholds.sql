-- The thresholds of the findings on disks. docs/storage.md has the same table.
CREATE TEMP VIEW IF NOT EXISTS disk_threshold AS SELECT
    10 AS slow_disk_ms,        -- the mean time of a tenant's requests, which a neighbour may explain
    50 AS slow_device_ms,      -- the same, where nothing explains it but the device
    5000 AS hung_disk_ms,      -- one wait of a VMM for a file, from which its disk hangs
    50 AS slow_tenants,        -- how many of the worst have their slowness explained
    0.25 AS disk_wait_load,    -- of the time, which those requests must come to
    0.50 AS disk_filler_share, -- of a device's time, which the neighbours take together
    0.50 AS disk_held_share,   -- of the time, or of the time in slow requests, spent at a limit
    500 AS full_disk_rate,     -- requests a second, from which a disk is full and not slow
    128 AS disk_request_kib,   -- of data, which count as one more request
    16 AS flush_requests;      -- as which a flush counts, apart from the writes that it waits for
