-- What several rules need, worked out once.

DROP TABLE IF EXISTS temp.fact_tenant;
CREATE TEMP TABLE fact_tenant (
    id INTEGER PRIMARY KEY, kind, cpu_ns, wait_ns, quota_ns, switches, migrations, runnable_ns,
    queued_ns); -- the wait that is not for quota
INSERT INTO fact_tenant
SELECT shown.id, kind, total(cpu_ns), total(wait_ns), total(quota_ns), sum(switches),
    sum(migrations), total(cpu_ns) + total(wait_ns), total(wait_ns) - total(quota_ns)
FROM shown CROSS JOIN usage ON usage.tenant = shown.id
WHERE kind != 'host'
GROUP BY shown.id
-- A daemon that waits a little is nobody's complaint, and nor is the session that we run in.
HAVING kind != 'service' OR (SELECT has_tenants OR victim NOT NULL FROM filter)
    OR total(cpu_ns) + total(wait_ns) >= (SELECT service_load * duration_ns FROM threshold, window)
    AND (SELECT total(iif(process.name = 'virtprof', -count, count)) >= 0
        FROM sample LEFT JOIN process ON process.id = sample.process WHERE sample.tenant = shown.id);

DROP TABLE IF EXISTS temp.fact_vcpu;
CREATE TEMP TABLE fact_vcpu AS
SELECT v.tenant AS id, v.vcpu, v.cpus, v.quota_us, v.period_us, wall_ns, run_ns, wait_ns, quota_ns,
    blocked_ns, poll_ns, wait_ns - coalesce(quota_ns, 0) AS queued_ns
FROM budget CROSS JOIN vcpu AS v ON v.id = budget.vcpu CROSS JOIN subject ON subject.id = v.tenant
WHERE wall_ns > 0;
CREATE INDEX temp.fact_vcpu_by_id ON fact_vcpu (id);

-- An imported trace has no idle times, so there a CPU is idle when no tenant runs on it.
DROP TABLE IF EXISTS temp.fact_cpu;
CREATE TEMP TABLE fact_cpu (cpu INTEGER PRIMARY KEY, idle);
INSERT INTO fact_cpu
SELECT cpu, min(1, 1.0 * idle_ns / wall_ns) FROM cpu_time
WHERE cpu NOT NULL AND wall_ns > 0 AND idle_ns NOT NULL;
INSERT INTO fact_cpu
SELECT cpu, max(0, 1 - total(run_ns) / duration_ns)
FROM (SELECT NULL WHERE NOT EXISTS (SELECT * FROM cpu_time WHERE idle_ns NOT NULL))
CROSS JOIN window CROSS JOIN placement
WHERE cpu NOT NULL
GROUP BY cpu;

DROP TABLE IF EXISTS temp.fact_victim;
CREATE TEMP TABLE fact_victim AS
SELECT t.*, queued_ns / max(runnable_ns, duration_ns) AS impact,
    coalesce((SELECT cpus FROM fact_vcpu AS v WHERE v.id = t.id ORDER BY v.queued_ns DESC),
        (SELECT cpus FROM tenant WHERE tenant.id = t.id)) AS cpus
FROM threshold, window, fact_tenant AS t
WHERE queued_ns >= wait_share * runnable_ns AND queued_ns >= wait_load * duration_ns
ORDER BY impact DESC, id;

-- The steal view is made next, for the worst victims alone.
DELETE FROM subject
WHERE id NOT IN (SELECT id FROM fact_victim LIMIT (SELECT victims FROM threshold));

-- The victims that are kept to busy CPUs while others are spare, and the idlest of those.
DROP TABLE IF EXISTS temp.fact_pinned;
CREATE TEMP TABLE fact_pinned AS
SELECT id, CAST(cpus AS TEXT) AS cpus, pinned_idle, group_concat(cpu) AS spare_cpus, max(idle) AS spare_idle,
    max(iif(rank = 1, cpu, NULL)) AS spare_cpu
FROM (SELECT id, cpus, cpu, idle, pinned_idle,
        row_number() OVER (PARTITION BY id ORDER BY idle DESC, cpu) AS rank
    FROM threshold, fact_cpu,
        (SELECT id, cpus, (SELECT avg(idle) FROM fact_cpu WHERE has_cpu(cpus, cpu)) AS pinned_idle
        FROM fact_victim WHERE id IN subject)
    WHERE pinned_idle < spare_idle AND idle >= spare_idle AND NOT has_cpu(cpus, cpu))
WHERE rank <= 4
GROUP BY id;

-- A tenant as the words and the commands need it.
CREATE TEMP VIEW IF NOT EXISTS fact_named AS
SELECT id, coalesce(name, '[unknown]') AS name, key, kind, runtime, runtime_id, cgroup,
    EXISTS (SELECT * FROM tenant AS other WHERE other.name = t.name AND other.id != t.id)
        AS has_namesake
FROM tenant AS t;
