-- The columns of stack_samples.sql.
SELECT t.name, key, kind, NULL, space, stack, min(count, 1 << 31)
FROM filter CROSS JOIN matching CROSS JOIN exit_sample AS s ON s.tenant = matching.id
CROSS JOIN tenant AS t ON t.id = s.tenant
WHERE filter.victim IS NULL AND s.reason = filter.reason COLLATE NOCASE AND count > 0
ORDER BY t.id
