SELECT s.* FROM (SELECT NULL FROM stall WHERE duration_ns >= :long_ns LIMIT 1)
CROSS JOIN stalls AS s CROSS JOIN tenant AS t ON t.key = s.tenant_key
WHERE s.duration_ns >= :long_ns AND kind IN ('vm', 'container')
ORDER BY s.duration_ns DESC LIMIT 1
