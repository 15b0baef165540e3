-- The thresholds of the findings. docs/findings.md has the same table, and a test compares them.
CREATE TEMP VIEW IF NOT EXISTS threshold AS SELECT
    0.10 AS wait_share,        -- of a tenant's runnable time, spent waiting
    0.05 AS wait_load,         -- of one CPU, which that wait must also come to
    0.33 AS helper_share,      -- of the runnable time of a VM's other threads, where only they wait
    0.33 AS burst_share,       -- of a tenant's runnable time, behind itself, for that to be an incident
    0.40 AS critical_impact,   -- of a tenant's time, from which a finding is critical
    20 AS victims,             -- how many of the worst have their waits explained
    400 AS incident_ms,        -- which a tenant must lose in a spell of trouble
    3 AS incident_gap_s,       -- of calm, after which more trouble is another incident
    100 AS stall_ms,           -- the length of a single stall that is a finding
    1000 AS critical_stall_ms, -- and that is a critical one
    200 AS stall_cases,        -- how many findings of stalls there may be, the longest first
    3 AS tail_spells,          -- stalls for a CPU limit, which count however small their load
    0.10 AS rise_load,         -- of one CPU, by which a culprit's use must rise
    1.35 AS over_share,        -- times the victim's use, for its weight, which a culprit must have
    0.80 AS steady_share,      -- of the time, in which the victim must have waited for that to count
    0.03 AS capped_share,      -- of the victim's time, which it would wait under its culprit's advised limit
    0.75 AS service_load,      -- of one CPU, which a service must want, unless it is asked about
    0.25 AS culprit_load,      -- of one CPU, which a culprit must use before a limit is advised
    0.10 AS shared_share,      -- of a wait for a limit, during which others used that limit too
    0.50 AS spare_idle,        -- of a CPU's time, idle, for it to count as spare
    0.10 AS full_idle,         -- of the host's time, idle, below which it is full
    0.25 AS full_wait,         -- of the host's CPUs, which the waits must come to
    0.10 AS busy_load,         -- of one CPU, below which a tenant's habits do not matter
    500 AS storm_rate,         -- exits a second, of one reason
    0.10 AS storm_share,       -- of the VM's CPU time, spent handling them
    100 AS pause_rate,         -- PAUSE exits a second
    0.50 AS sibling_share,     -- of a tenant's CPU time, beside another's on the same core
    0.20 AS blocked_share,     -- of a vCPU's time, blocked on the host
    0.25 AS poll_share,        -- of a VM's CPU time, spent polling
    1000 AS migration_rate,    -- migrations for each second of CPU time
    20 AS short_slice_us,      -- the mean run between switches
    0.01 AS drop_share,        -- of a tenant's packets in one direction, dropped
    20 AS drop_count,          -- which they must also come to
    0.10 AS interrupt_share,   -- of a tenant's run time on a CPU, spent in interrupts
    50 AS few_samples,         -- of the busiest tenant
    0.05 AS lost_share,        -- of the samples, exits or disk requests
    2 AS steal_span_s,         -- of a guest's readings, before they are compared
    0.10 AS steal_gap;         -- of a VM's vCPU time, between its steal and our wait
