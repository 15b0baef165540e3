-- docs/tenants.md has the same table, and a test compares them.
CREATE TEMP VIEW IF NOT EXISTS state_threshold AS SELECT
    100 AS state_ms,  -- of a migration, or of a pause that goes on or has a reason from libvirt
    1000 AS pause_ms, -- of any other pause; a shorter one is a stall
    16 AS balloon_mib -- which a balloon must take
