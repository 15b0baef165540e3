SELECT name AS tenant, key AS tenant_key, w.kind, cpu_ns
FROM shown CROSS JOIN indirect_work AS w ON w.tenant = shown.id
ORDER BY cpu_ns DESC, name, key, w.kind
