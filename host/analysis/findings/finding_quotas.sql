-- Which CPU limits held each tenant back.

-- Each limit that held anybody, at the value under which that tenant waited the longest.
DROP TABLE IF EXISTS temp.fact_held;
CREATE TEMP TABLE fact_held AS
SELECT h.tenant AS id, h.policy AS limit_policy, cgroup_bytes,
    nullif(CAST(substr(CAST(cgroup AS BLOB), 1, cgroup_bytes) AS TEXT), '') AS limit_cgroup,
    1.0 * h.quota_us / h.period_us AS limit_cpus, h.period_us AS limit_period_us,
    1.0 * nullif(ceiling_us, 0) / h.period_us AS ceiling_cpus, total(held_ns) AS held_ns,
    total(shared_ns) AS shared_ns, max(held_ns) AS longest_ns
FROM (SELECT tenant, policy, cgroup_bytes, quota_us, period_us, ceiling_us,
        total(wait_ns) AS held_ns, total(iif(cause = 'shared-quota', wait_ns, 0)) AS shared_ns
    FROM throttle GROUP BY 1, 2, 3, 4, 5, 6) AS h
CROSS JOIN tenant AS t ON t.id = h.tenant
GROUP BY h.tenant, h.policy, cgroup_bytes;

-- Those that a limit held too much: on average, or in bursts whose mean is small. Threads that are
-- throttled together are let go together, when the period ends.
DROP TABLE IF EXISTS temp.fact_throttled;
CREATE TEMP TABLE fact_throttled AS
SELECT t.*, spells, longest_ns, threads
FROM threshold, window, fact_tenant AS t
LEFT JOIN (SELECT id, count(*) AS spells, max(longest_ns) AS longest_ns, max(threads) AS threads
    FROM (SELECT id, max(length_ns) AS longest_ns, count(DISTINCT host_tid) AS threads
        FROM (SELECT id, host_tid, began_ns, max(duration_ns) AS length_ns
            FROM fact_tenant CROSS JOIN stall ON stall.tenant = id
            WHERE quota_ns > 0 AND cause = 'quota' GROUP BY id, host_tid, began_ns)
        GROUP BY id, (began_ns + length_ns) / 20000000)
    GROUP BY id) USING (id)
WHERE longest_ns >= stall_ms * 1e6
    OR quota_ns >= wait_share * runnable_ns
        AND (quota_ns >= wait_load * duration_ns OR spells >= tail_spells);

-- The worst limit of each cause. Where only their sum passes the thresholds, the largest speaks for
-- them all. What is wanted under a limit is what all whom it held wanted, filters or not.
DROP TABLE IF EXISTS temp.fact_limit;
CREATE TEMP TABLE fact_limit AS
WITH
held AS (
    SELECT h.*, shared_ns >= shared_share * held_ns AS is_shared,
        total((SELECT total(cpu_ns) + total(wait_ns) FROM usage WHERE usage.tenant = h.id))
            OVER (PARTITION BY limit_policy, coalesce(limit_cgroup, h.id)) AS demand_ns
    FROM threshold, fact_held AS h),
ranked AS (
    SELECT *, row_number() OVER (PARTITION BY id ORDER BY held_ns DESC) AS rank,
        row_number() OVER (PARTITION BY id, is_shared ORDER BY held_ns DESC) AS rank_in_cause
    FROM held)
SELECT id, is_shared, limit_policy, cgroup_bytes, limit_cgroup, limit_cpus, limit_period_us,
    ceiling_cpus, held_ns, demand_ns, 0 AS may_be_shared,
    limit_policy IS NULL AND limit_cgroup NOT NULL
        AND coalesce(1.0 * quota_us / period_us > 1.001 * limit_cpus, cpus NOT NULL) AS is_raised
FROM threshold, window, ranked JOIN fact_throttled USING (id) CROSS JOIN tenant USING (id)
WHERE rank = 1
    OR rank_in_cause = 1 AND held_ns >= wait_share * runnable_ns
        AND held_ns >= wait_load * duration_ns;

-- Older recordings have only each tenant's tightest limit, wherever that is set. If another in the
-- same tree of cgroups has the same, it may be one limit above both.
INSERT INTO fact_limit (id, is_shared, limit_cpus, held_ns, demand_ns, may_be_shared)
SELECT id, 0,
    coalesce((SELECT min(1.0 * quota_us / period_us) FROM fact_vcpu AS v WHERE v.id = t.id), cpus),
    quota_ns, runnable_ns, alike > 1
FROM fact_throttled AS t
LEFT JOIN (SELECT id, 1.0 * quota_us / period_us AS cpus, count(*) OVER (PARTITION BY quota_us,
        period_us, substr(cgroup, 1, instr(substr(cgroup, 2) || '/', '/'))) AS alike
    FROM tenant WHERE quota_us > 0) USING (id)
WHERE id NOT IN (SELECT id FROM fact_held);

-- The container or service whose own cgroup each of those limits is on, if there is one.
DROP TABLE IF EXISTS temp.fact_owner;
CREATE TEMP TABLE fact_owner (cgroup TEXT PRIMARY KEY, id INTEGER);
INSERT INTO fact_owner
SELECT cgroup, max(id) FROM tenant
WHERE cgroup IN (SELECT limit_cgroup FROM fact_limit) AND kind != 'vm' AND runtime IS NOT 'virtprof'
GROUP BY cgroup;

CREATE TEMP VIEW IF NOT EXISTS fact_quota AS
SELECT l.*, held_ns / max(wanted_ns, duration_ns) AS impact, cpu_ns, wanted_ns, spells,
    longest_ns, threads,
    (SELECT id FROM fact_owner WHERE cgroup = limit_cgroup) AS owner,
    (SELECT nullif(count(*), 0) FROM cpu) AS host_cpus
FROM window, fact_limit AS l JOIN fact_throttled USING (id);
