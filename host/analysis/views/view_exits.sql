SELECT name AS tenant, key AS tenant_key, e.reason, count, handling_ns, wait_ns, sleep_ns,
    (SELECT percentile(0.50, low_ns, high_ns, b.count) FROM exit_bucket AS b
        WHERE b.tenant = e.tenant AND b.reason = e.reason) AS handling_p50_ns,
    (SELECT percentile(0.99, low_ns, high_ns, b.count) FROM exit_bucket AS b
        WHERE b.tenant = e.tenant AND b.reason = e.reason) AS handling_p99_ns
FROM filter CROSS JOIN shown CROSS JOIN exit AS e ON e.tenant = shown.id
WHERE filter.reason IS NULL OR e.reason = filter.reason COLLATE NOCASE
ORDER BY handling_ns DESC, count DESC, name, key, e.reason
