-- The blocked time that was lost, which leaves out the sleep that a VMM chose.
SELECT s.name AS tenant, s.key AS tenant_key, role, cause, c.name AS culprit, c.key AS culprit_key,
    blocked_ns AS lost_ns
FROM shown AS s CROSS JOIN blocked_time AS b ON b.tenant = s.id CROSS JOIN filter
LEFT JOIN tenant AS c ON c.id = b.culprit
WHERE blocked_ns > 0 AND (filter.victim IS NULL OR NOT filter.has_tenants OR c.id IN matching)
