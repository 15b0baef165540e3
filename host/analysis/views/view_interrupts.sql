SELECT name AS tenant, key AS tenant_key, cpu, hard_ns, soft_ns
FROM shown CROSS JOIN interrupt ON interrupt.tenant = shown.id
ORDER BY hard_ns + soft_ns DESC, name, key, cpu
