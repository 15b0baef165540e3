-- A percentile is interpolated within its bucket, where it may come out above the exact maximum.
SELECT name AS tenant, key AS tenant_key, w.role, waits,
    (SELECT min(percentile(0.50, low_ns, high_ns, count), wait_max_ns) FROM wait_bucket AS b
        WHERE b.tenant = w.tenant AND b.role = w.role) AS wait_p50_ns,
    (SELECT min(percentile(0.99, low_ns, high_ns, count), wait_max_ns) FROM wait_bucket AS b
        WHERE b.tenant = w.tenant AND b.role = w.role) AS wait_p99_ns,
    wait_max_ns, stalls
FROM shown CROSS JOIN wait AS w ON w.tenant = shown.id
ORDER BY wait_max_ns DESC, name, key, w.role
