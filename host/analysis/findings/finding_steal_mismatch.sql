-- A guest books a wait only when it ends, so a short span proves nothing.
SELECT id, 0 AS impact, steal_ns, host_wait_ns, span_ns
FROM threshold, (SELECT id, count(*) AS vcpus FROM fact_vcpu GROUP BY id)
CROSS JOIN guest ON guest.tenant = id
WHERE span_ns >= steal_span_s * 1e9 AND abs(steal_ns - host_wait_ns) >= steal_gap * vcpus * span_ns
