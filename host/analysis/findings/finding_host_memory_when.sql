SELECT tenant AS id, start_ns, end_ns, sum(lost_ns) AS lost_ns
FROM (SELECT NULL FROM shortage LIMIT 1) CROSS JOIN memory_threshold CROSS JOIN shortage_over_time
GROUP BY tenant, start_ns
HAVING sum(lost_ns) >= memory_share * (end_ns - start_ns)
