-- The buckets have the counts, and `usage` has the sum.
SELECT name AS tenant, role, high_ns, count, 0 AS wait_ns
FROM shown CROSS JOIN wait_bucket AS b ON b.tenant = shown.id
UNION ALL
SELECT name, role, 0, 0, wait_ns
FROM (SELECT NULL FROM wait LIMIT 1) CROSS JOIN shown CROSS JOIN usage AS u ON u.tenant = shown.id
WHERE wait_ns > 0
