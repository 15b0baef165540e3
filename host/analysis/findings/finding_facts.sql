-- What several rules need, worked out once. Findings write to no tables but these, their own.
-- fact_judged has the tenants of the incident that the window has been narrowed to, if it has.

-- A tenant is runnable while it runs or waits, and wants to run while it is blocked too. Of a VM's
-- sleep, only that of its vCPUs is a loss.
DROP TABLE IF EXISTS temp.fact_tenant;
CREATE TEMP TABLE fact_tenant (
    id INTEGER PRIMARY KEY, kind, cpu_ns, wait_ns, quota_ns, switches, migrations, runnable_ns,
    queued_ns, -- the wait that is not for quota
    wanted_ns);
INSERT INTO fact_tenant
SELECT * FROM (
    SELECT shown.id, kind, total(cpu_ns), total(wait_ns), total(quota_ns), sum(switches),
        sum(migrations), total(cpu_ns) + total(wait_ns), total(wait_ns) - total(quota_ns),
        total(cpu_ns) + total(wait_ns) + (SELECT total(blocked_ns) FROM blocked_time AS b
            WHERE b.tenant = shown.id AND b.role IN ('vcpu', 'task')) AS wanted_ns
    FROM shown LEFT JOIN usage ON usage.tenant = shown.id
    WHERE kind != 'host' AND runtime IS NOT 'virtprof'
        AND (shown.id IN fact_judged OR NOT EXISTS (SELECT * FROM fact_judged))
    GROUP BY shown.id
    HAVING count(usage.tenant) > 0 OR wanted_ns > 0)
-- A daemon that waits a little is nobody's complaint.
WHERE kind != 'service' OR (SELECT has_tenants OR victim NOT NULL FROM filter)
    OR wanted_ns >= (SELECT service_load * duration_ns FROM threshold, window);

-- Their long stalls, each with the cause that took the most of it. One in a long run queue has no
-- single culprit. A thread that is no vCPU sleeps for its own I/O as a matter of course, so
-- there only a hang counts; and a container may stop its own jobs.
DROP TABLE IF EXISTS temp.fact_stall;
CREATE TEMP TABLE fact_stall AS
SELECT id, host_tid, began_ns, length_ns, role, vcpu, iif(is_crowd, 'neighbour', cause) AS cause,
    iif(is_crowd, NULL, culprit) AS culprit, iif(is_crowd, NULL, process) AS process, stack, has_ended,
    max(0, began_ns + length_ns - max(began_ns, start_ns)) AS stalled_ns
FROM window,
    (SELECT t.id, s.*, max(duration_ns) OVER one AS length_ns, max(ends) OVER one AS has_ended,
        cause IN ('neighbour', 'host') AND 2 * part_ns < max(duration_ns) OVER one AS is_crowd,
        row_number() OVER (one ORDER BY part_ns DESC) AS rank
    FROM threshold, fact_tenant AS t CROSS JOIN stall AS s ON s.tenant = t.id
    WHERE duration_ns >= stall_ms * 1e6
    WINDOW one AS (PARTITION BY t.id, host_tid, began_ns))
WHERE rank = 1 AND (role = 'vcpu' OR cause NOT IN ('disk', 'other') OR role = 'task'
        AND length_ns >= (SELECT critical_stall_ms * 1e6 FROM threshold) * iif(has_ended, 5, 1))
    AND NOT (role = 'task' AND cause = 'paused' AND culprit IS id)
    AND (role IN ('vcpu', 'task') OR cause NOT IN ('memory', 'vmm-lock', 'paused', 'migration'));
CREATE INDEX temp.fact_stall_by_id ON fact_stall (id);

-- The pinnings that were in force in the window, or after it, and are no more.
DROP TABLE IF EXISTS temp.fact_former;
CREATE TEMP TABLE fact_former AS
SELECT f.* FROM window CROSS JOIN former_pinning AS f WHERE until_ns > start_ns;
CREATE INDEX temp.fact_former_by_tenant ON fact_former (tenant, vcpu, until_ns, id);

-- A tenant that was pinned anew within the window is judged by the pinning under which it queued
-- the longest. This is an instant of that time.
DROP TABLE IF EXISTS temp.fact_instant;
CREATE TEMP TABLE fact_instant AS
WITH repinned AS MATERIALIZED (
    SELECT f.tenant FROM threshold, window, fact_former AS f JOIN fact_tenant AS t ON t.id = f.tenant
    WHERE until_ns < end_ns AND queued_ns >= wait_load * duration_ns)
SELECT id, time_ns, max(queued_ns)
FROM (SELECT u.tenant AS id, min(start_ns) AS time_ns, total(wait_ns) - total(quota_ns) AS queued_ns
    FROM (SELECT NULL FROM repinned LIMIT 1) CROSS JOIN usage_over_time AS u
    WHERE u.tenant IN repinned
    GROUP BY u.tenant,
        (SELECT count(*) FROM fact_former AS f WHERE f.tenant = u.tenant AND until_ns <= start_ns))
GROUP BY id;

-- So these stand in for the `cpus` of `tenant`, where vcpu is null, and of `vcpu`.
DROP TABLE IF EXISTS temp.fact_then;
CREATE TEMP TABLE fact_then AS
SELECT tenant, vcpu, cpus, min(f.id)
FROM fact_former AS f LEFT JOIN fact_instant AS i ON i.id = f.tenant
WHERE until_ns > coalesce(time_ns, 0)
GROUP BY tenant, vcpu;

DROP TABLE IF EXISTS temp.fact_vcpu;
CREATE TEMP TABLE fact_vcpu AS
SELECT v.tenant AS id, v.vcpu, coalesce(f.cpus, v.cpus) AS cpus, v.cpus AS latest_cpus, v.quota_us,
    v.period_us, wall_ns, run_ns, wait_ns, quota_ns, blocked_ns, poll_ns,
    wait_ns - coalesce(quota_ns, 0) AS queued_ns
FROM budget CROSS JOIN vcpu AS v ON v.id = budget.vcpu CROSS JOIN subject ON subject.id = v.tenant
LEFT JOIN fact_then AS f ON f.vcpu = v.id
WHERE wall_ns > 0;
CREATE INDEX temp.fact_vcpu_by_id ON fact_vcpu (id);

-- An imported trace has no idle times, so there a CPU is idle when no tenant runs on it.
DROP TABLE IF EXISTS temp.fact_cpu;
CREATE TEMP TABLE fact_cpu (cpu INTEGER PRIMARY KEY, idle, node DEFAULT 0);
INSERT INTO fact_cpu (cpu, idle)
SELECT cpu, min(1, 1.0 * idle_ns / wall_ns) FROM cpu_time
WHERE cpu NOT NULL AND wall_ns > 0 AND idle_ns NOT NULL;
INSERT INTO fact_cpu (cpu, idle)
SELECT cpu, max(0, 1 - total(run_ns) / duration_ns)
FROM (SELECT NULL WHERE NOT EXISTS (SELECT * FROM cpu_time WHERE idle_ns NOT NULL))
CROSS JOIN window CROSS JOIN placement
WHERE cpu NOT NULL
GROUP BY cpu;
UPDATE fact_cpu SET node = cpu.node FROM cpu WHERE cpu.cpu = fact_cpu.cpu AND cpu.node NOT NULL;

DROP TABLE IF EXISTS temp.fact_victim;
CREATE TEMP TABLE fact_victim AS
SELECT t.*, queued_ns / max(wanted_ns, duration_ns) AS impact,
    coalesce((SELECT cpus FROM fact_vcpu AS v WHERE v.id = t.id ORDER BY v.queued_ns DESC),
        (SELECT cpus FROM fact_then WHERE tenant = t.id AND vcpu IS NULL),
        (SELECT cpus FROM tenant WHERE tenant.id = t.id)) AS cpus
FROM threshold, window, fact_tenant AS t
WHERE queued_ns >= wait_share * runnable_ns AND queued_ns >= wait_load * duration_ns
ORDER BY impact DESC, id;

-- Those whose waits are explained.
DROP TABLE IF EXISTS temp.fact_worst;
CREATE TEMP TABLE fact_worst (id INTEGER PRIMARY KEY);
INSERT INTO fact_worst SELECT id FROM fact_victim LIMIT (SELECT victims FROM threshold);

-- The sets of CPUs on which those victims queued: one for each such vCPU, or for the whole tenant.
DROP TABLE IF EXISTS temp.fact_pin;
CREATE TEMP TABLE fact_pin AS
SELECT v.id, vcpu, CAST(v.cpus AS TEXT) AS cpus, v.cpus IS NOT latest_cpus AS is_repinned
FROM threshold, fact_worst CROSS JOIN fact_victim AS t USING (id)
CROSS JOIN fact_vcpu AS v USING (id)
WHERE v.cpus NOT NULL AND v.queued_ns >= wait_share * (v.run_ns + v.wait_ns)
UNION ALL
SELECT id, NULL, CAST(v.cpus AS TEXT), v.cpus IS NOT t.cpus
FROM fact_worst CROSS JOIN fact_victim AS v USING (id) CROSS JOIN tenant AS t USING (id)
WHERE v.cpus NOT NULL AND id NOT IN (SELECT id FROM fact_vcpu WHERE cpus NOT NULL);

-- For each such set that is busy, the idlest CPUs outside it: four, or one for each thread that
-- queued. They are those of its own NUMA nodes, if any of these is spare.
DROP TABLE IF EXISTS temp.fact_spare;
CREATE TEMP TABLE fact_spare AS
WITH
busy AS MATERIALIZED (
    SELECT id, cpus, avg(idle) AS pinned_idle, group_concat(DISTINCT node) AS nodes
    FROM (SELECT DISTINCT id, cpus FROM fact_pin) CROSS JOIN fact_cpu
    WHERE has_cpu(cpus, cpu)
    GROUP BY id, cpus),
spare AS (
    SELECT id, cpus, cpu, idle, has_cpu(nodes, node) AS is_near, row_number() OVER best AS rank,
        first_value(has_cpu(nodes, node)) OVER best AS has_near
    FROM threshold, busy CROSS JOIN fact_cpu
    WHERE pinned_idle < spare_idle AND idle >= spare_idle AND NOT has_cpu(cpus, cpu)
    WINDOW best AS (PARTITION BY id, cpus ORDER BY has_cpu(nodes, node) DESC, idle DESC, cpu))
SELECT id, spare.cpus, is_near, group_concat(cpu) AS spare_cpus, max(idle) AS spare_idle,
    max(iif(rank = 1, cpu, NULL)) AS spare_cpu
FROM window, spare CROSS JOIN fact_tenant USING (id)
WHERE is_near = has_near AND (rank <= 4 OR rank < queued_ns / duration_ns + 1)
GROUP BY id, spare.cpus;

-- The victims that are kept to busy CPUs while others are spare.
DROP TABLE IF EXISTS temp.fact_pinned;
CREATE TEMP TABLE fact_pinned AS
SELECT s.*, (SELECT max(is_repinned) FROM fact_pin WHERE fact_pin.id = s.id) AS is_repinned
FROM fact_spare AS s JOIN fact_victim AS v ON v.id = s.id AND v.cpus = s.cpus;

DROP TABLE IF EXISTS temp.fact_shared_name;
CREATE TEMP TABLE fact_shared_name (name TEXT PRIMARY KEY);
INSERT INTO fact_shared_name SELECT name FROM tenant GROUP BY name HAVING count(*) > 1;

-- A tenant as the words and the commands need it.
CREATE TEMP VIEW IF NOT EXISTS fact_named AS
SELECT id, coalesce(name, '[unknown]') AS name, key, kind, runtime, runtime_id, cgroup, parent,
    policy, period_us, cpuset IS NULL OR cpuset IS cpus AS is_pinned_by_cgroup,
    EXISTS (SELECT * FROM fact_shared_name AS s WHERE s.name = t.name) AS has_namesake,
    (SELECT value FROM meta WHERE key = 'cgroup_version') AS cgroup_version,
    (SELECT value FROM meta WHERE key = 'cgroup_mount') AS cgroup_mount,
    (SELECT value FROM meta WHERE key = 'has_systemd') AS has_systemd
FROM tenant AS t;

-- Whether single intervals can be judged: by the recording's own list, or by reading them all.
CREATE TEMP VIEW IF NOT EXISTS fact_intervals AS
SELECT EXISTS (SELECT * FROM meta WHERE key = 'stalls' AND value = 1) AS are_listed,
    (SELECT count(*) FROM usage) * (SELECT count(*) FROM window AS w CROSS JOIN interval AS i
        WHERE i.start_ns BETWEEN w.start_ns AND w.end_ns) <= 1e6 AS are_few;
