-- The VMs that ran guest code for long enough to be sampled in it many times over, and never were.
SELECT name, total(guest_ns) AS guest_ns
FROM budget CROSS JOIN vcpu ON vcpu.id = budget.vcpu CROSS JOIN shown ON shown.id = vcpu.tenant
WHERE EXISTS (SELECT * FROM sample) AND shown.id NOT IN unsampled
GROUP BY shown.id
HAVING total(guest_ns) >= max(1e9, coalesce(20e9 / (SELECT value FROM meta WHERE key = 'sample_hz'), 0))
    AND NOT EXISTS (SELECT * FROM sample WHERE sample.tenant = shown.id AND space LIKE 'guest-%')
ORDER BY 2 DESC
LIMIT 3
