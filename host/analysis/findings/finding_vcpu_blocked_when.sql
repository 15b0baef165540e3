SELECT id, start_ns, end_ns, max(lost_ns) AS lost_ns
FROM (SELECT tenant AS id, start_ns, end_ns, sum(blocked_ns) AS lost_ns
    FROM (SELECT NULL FROM blocked_time WHERE vcpu NOT NULL AND cause IN ('vmm-lock', 'disk', 'other')
        GROUP BY vcpu HAVING sum(blocked_ns) >= 1e8 LIMIT 1)
    CROSS JOIN blocked_time_over_time
    WHERE vcpu NOT NULL AND cause IN ('vmm-lock', 'disk', 'other')
    GROUP BY vcpu, start_ns), threshold
WHERE lost_ns >= blocked_share * (end_ns - start_ns)
GROUP BY id, start_ns
