SELECT name AS tenant, key AS tenant_key, coalesce(device, '[unknown]') AS device, access,
    iif(address IS NULL, NULL, printf('0x%x', address)) AS address, sum(count) AS count,
    sum(handling_ns) AS handling_ns
FROM filter CROSS JOIN shown_access AS a CROSS JOIN tenant ON tenant.id = a.tenant
WHERE filter.reason IS NULL OR a.reason = filter.reason COLLATE NOCASE
GROUP BY a.tenant, access, a.address
HAVING sum(count) > 0
ORDER BY 7 DESC, 6 DESC, name, key, access, a.address
