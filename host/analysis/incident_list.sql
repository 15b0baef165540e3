SELECT i.start_ns, i.end_ns, severity, code, t.name AS tenant, t.key AS tenant_key,
    c.name AS culprit, c.key AS culprit_key, impact_ppm / 1e6 AS lost_fraction, finding
FROM window AS w CROSS JOIN filter CROSS JOIN incident AS i
LEFT JOIN tenant AS t ON t.id = i.tenant LEFT JOIN tenant AS c ON c.id = i.culprit
WHERE i.start_ns < w.end_ns AND i.end_ns > w.start_ns AND i.start_ns BETWEEN 0 AND i.end_ns
    AND (i.tenant IN subject OR NOT has_tenants AND victim IS NULL)
