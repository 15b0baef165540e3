SELECT t.name AS tenant, key AS tenant_key, p.name AS process, p.host_pid, pid, user,
    sum(count) AS samples, 1.0 * sum(count) / sum(sum(count)) OVER () AS samples_fraction,
    container
FROM shown_sample AS s CROSS JOIN tenant AS t ON t.id = s.tenant
LEFT JOIN process AS p ON p.id = s.process
GROUP BY t.id, p.name, p.host_pid, pid, user, container
ORDER BY samples DESC, t.name, key, p.name, p.host_pid, pid, container
