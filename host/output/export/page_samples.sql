-- With --victim there are only that tenant's.
SELECT NULL, tenant, process, space, stack, min(count, 1 << 31)
FROM (SELECT NULL FROM filter WHERE victim IS NULL LIMIT 1) CROSS JOIN shown_sample
WHERE count > 0
UNION ALL
SELECT key, s.tenant, process, space, stack, min(count, 1 << 31)
FROM shown CROSS JOIN shown_victim_sample AS s ON s.victim = shown.id
WHERE count > 0 AND key NOT NULL
