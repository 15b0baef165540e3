WITH
main_cause AS MATERIALIZED (
    SELECT victim_key, cause, culprit, culprit_key, max(wait_ns), total(steal_ns) AS steal_ns
    FROM (SELECT victim_key, cause, culprit, culprit_key, sum(wait_ns) AS wait_ns,
            total(iif(role = 'vcpu', wait_ns, 0)) AS steal_ns
        FROM steal GROUP BY victim_key, cause, culprit_key)
    GROUP BY victim_key),
exited AS MATERIALIZED (SELECT tenant_key, sum(count) AS exits FROM exits GROUP BY tenant_key)
SELECT start_ns, end_ns, tenant, t.tenant_key, kind, cpu_ns, wait_ns,
    iif(kind = 'vm' AND wait_ns NOT NULL, CAST(coalesce(steal_ns, 0) AS INTEGER), NULL) AS steal_ns,
    quota_ns, cause, culprit, culprit_key,
    iif(cause != 'self' AND culprit NOT NULL, culprit, '(' || cause || ')') AS blame, exits
FROM window CROSS JOIN tenants AS t LEFT JOIN main_cause ON victim_key = t.tenant_key
LEFT JOIN exited ON exited.tenant_key = t.tenant_key
ORDER BY cpu_ns + coalesce(wait_ns, 0) DESC, samples DESC, tenant, t.tenant_key
