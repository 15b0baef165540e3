-- Shows a recording of format 1 as one of today's. These hide the file's tables of the same names.

CREATE TEMP TABLE birth (tenant INTEGER PRIMARY KEY, born_ns INTEGER); -- see format_1_births.sql

CREATE TEMP VIEW tenant AS
SELECT *, NULL AS policy, NULL AS cpuset, NULL AS accelerator, NULL AS memory_bytes,
    NULL AS emulated_disk, NULL AS emulated_nic, NULL AS io_threads, NULL AS balloon,
    (SELECT born_ns FROM birth WHERE tenant = id) AS born_ns
FROM main.tenant;

CREATE TEMP VIEW vcpu AS SELECT *, NULL AS born_ns FROM main.vcpu;

CREATE TEMP VIEW process AS SELECT *, NULL AS container, NULL AS container_id FROM main.process;

CREATE TEMP VIEW module AS SELECT *, NULL AS pid, NULL AS container_id FROM main.module;

CREATE TEMP TABLE incident (
    id INTEGER PRIMARY KEY, start_ns, end_ns, severity, code, tenant, culprit, impact_ppm, finding);

CREATE TEMP VIEW frame AS SELECT *, NULL AS function_offset FROM main.frame;

CREATE TEMP TABLE former_pinning (id INTEGER PRIMARY KEY, tenant, vcpu, cpus, until_ns);

CREATE TEMP TABLE guest_resource (id INTEGER PRIMARY KEY, tenant, access, first, last, name);

-- Only the first time of each was kept, so it holds from then on unless it tells of a moment. An
-- import's, and those given at the start or after the end, are about the whole recording.
CREATE TEMP VIEW warning AS
SELECT id, text, iif(is_timed, time_ns, 0) AS time_ns, NULL AS tenant,
    iif(is_timed AND text GLOB 'CPU * during the recording', time_ns, NULL) AS last_ns
FROM (SELECT rowid AS id, *, time_ns > 0 AND time_ns <= (SELECT max(start_ns) FROM interval)
        AND NOT EXISTS (SELECT * FROM meta WHERE key = 'source' AND value = 'import') AS is_timed
    FROM main.warning);
