SELECT shown.name AS tenant, shown.key AS tenant_key, cause, c.name AS culprit,
    c.key AS culprit_key, process, count, bytes
FROM shown CROSS JOIN unmap ON unmap.tenant = shown.id
LEFT JOIN tenant AS c ON c.id = unmap.culprit
ORDER BY bytes DESC, shown.name, shown.key, cause, c.key, process
