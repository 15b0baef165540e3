-- What was still there when a run ended is gone from then on. Bit 40 and up of an id are its run's
-- number, which is 0 for the latest, and a tenant that several runs share has the latest one's id.
UPDATE warning SET last_ns = min(run.end_ns - 1,
    coalesce((SELECT gone_ns FROM tenant WHERE tenant.id = warning.tenant), run.end_ns))
FROM run WHERE last_ns IS NULL AND run.id = warning.id >> 40 AND run.id > 0;
UPDATE tenant SET gone_ns = run.end_ns
FROM run WHERE gone_ns IS NULL AND run.id = tenant.id >> 40 AND run.id > 0;
UPDATE vcpu SET gone_ns = run.end_ns
FROM run WHERE gone_ns IS NULL AND run.id = vcpu.id >> 40 AND run.id > 0;

-- Keys are unique only within a run.
UPDATE tenant SET key = key || '.' || (id >> 40)
WHERE id >> 40 > 0 AND key IN (SELECT key FROM tenant GROUP BY key HAVING count(*) > 1);
