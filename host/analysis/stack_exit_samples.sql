-- The columns of stack_samples.sql. These have no process, so none passes --process.
SELECT tenant, NULL, space, stack, min(count, 1 << 31)
FROM filter CROSS JOIN matching CROSS JOIN exit_sample AS s ON s.tenant = matching.id
WHERE filter.victim IS NULL AND filter.process IS NULL AND s.reason = filter.reason COLLATE NOCASE
    AND count > 0
ORDER BY tenant
