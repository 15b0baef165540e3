-- What analysis.h promises. The filters are applied by filling `filter` and `matching`.

CREATE TEMP TABLE IF NOT EXISTS filter (has_tenants INTEGER, victim INTEGER, reason TEXT, process TEXT);

-- The tenants that --tenant matches.
CREATE TEMP TABLE IF NOT EXISTS matching (id INTEGER PRIMARY KEY);

-- Given a victim, a view is about that tenant, and --tenant chooses among those that ran instead.
CREATE TEMP TABLE IF NOT EXISTS subject (id INTEGER PRIMARY KEY);

CREATE TEMP VIEW IF NOT EXISTS present AS
SELECT id FROM window CROSS JOIN tenant
WHERE (born_ns IS NULL OR born_ns < end_ns) AND (gone_ns IS NULL OR gone_ns > start_ns);

CREATE TEMP VIEW IF NOT EXISTS shown AS
SELECT tenant.* FROM subject CROSS JOIN tenant USING (id);

-- Where some CPUs were not sampled: the tenants that are not known to have run mostly on the others.
-- Where only some processes or tenants were: all of them.
CREATE TEMP VIEW IF NOT EXISTS unsampled AS
WITH choice AS (SELECT key = 'sampled_cpus' AS is_sampled, value AS cpus FROM meta
    WHERE key IN ('sampled_cpus', 'unsampled_cpus'))
SELECT id FROM choice CROSS JOIN tenant
EXCEPT
SELECT tenant FROM choice CROSS JOIN placement
GROUP BY tenant HAVING total(iif(has_cpu(cpus, cpu) = is_sampled, run_ns, -run_ns)) > 0
UNION
SELECT id FROM meta CROSS JOIN tenant WHERE meta.key = 'sampled_only';

CREATE TEMP VIEW IF NOT EXISTS shown_victim_sample AS
SELECT s.victim, s.tenant, s.process, s.space, s.reason, s.stack, s.count
FROM filter CROSS JOIN victim_sample AS s CROSS JOIN matching ON matching.id = s.tenant
WHERE (filter.reason IS NULL OR s.reason = filter.reason COLLATE NOCASE)
    AND (filter.process IS NULL OR EXISTS (SELECT * FROM process
        WHERE id = s.process AND (name = filter.process OR name GLOB filter.process)));

CREATE TEMP VIEW IF NOT EXISTS shown_sample AS
SELECT s.tenant, s.process, s.space, s.reason, s.stack, s.count
FROM filter CROSS JOIN matching CROSS JOIN sample AS s ON s.tenant = matching.id
WHERE filter.victim IS NULL AND (filter.reason IS NULL OR s.reason = filter.reason COLLATE NOCASE)
    AND (filter.process IS NULL OR EXISTS (SELECT * FROM process
        WHERE id = s.process AND (name = filter.process OR name GLOB filter.process)))
UNION ALL
SELECT s.tenant, s.process, s.space, s.reason, s.stack, s.count
FROM filter CROSS JOIN shown_victim_sample AS s ON s.victim = filter.victim
WHERE filter.victim IS NOT NULL;

-- On a host with several NUMA nodes: each node's share of a tenant's memory, and of its run time.
-- What the shares have in common can be local, and the rest cannot.
CREATE TEMP VIEW IF NOT EXISTS node_share AS
SELECT tenant, node, total(bytes) / sum(total(bytes)) OVER one AS memory_share,
    total(run_ns) / sum(total(run_ns)) OVER one AS run_share
FROM (SELECT tenant, node, bytes, 0 AS run_ns FROM node_memory
    UNION ALL
    SELECT p.tenant, node, 0, run_ns FROM (SELECT DISTINCT tenant FROM node_memory) AS m
    CROSS JOIN placement AS p ON p.tenant = m.tenant CROSS JOIN cpu USING (cpu))
GROUP BY tenant, node
WINDOW one AS (PARTITION BY tenant);

-- A guest's accesses, each with its device. An e1000 that gives itself away by one register has the
-- 128 KiB around it.
CREATE TEMP VIEW IF NOT EXISTS shown_access AS
SELECT a.*, coalesce(known_device(access, address),
    (SELECT name FROM guest_resource AS r
        WHERE r.tenant = a.tenant AND r.access = a.access AND address BETWEEN first AND last
        ORDER BY last - first, r.id DESC),
    CASE WHEN emulated_nic GLOB 'e1000*' AND (a.tenant, access, address >> 17) IN (
        SELECT tenant, access, address >> 17 FROM device_access
        WHERE access = 'mmio' AND is_e1000_register(address)) THEN 'e1000' END) AS device
FROM shown CROSS JOIN device_access AS a ON a.tenant = shown.id;
