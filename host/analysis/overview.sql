WITH
by_culprit AS (
    SELECT tenant_key, cause, culprit, culprit_key, sum(lost_ns) AS lost_ns
    FROM lost GROUP BY tenant_key, cause, culprit_key),
by_cause AS (
    SELECT tenant_key, cause, culprit, culprit_key, max(lost_ns), sum(lost_ns) AS cause_ns
    FROM by_culprit GROUP BY tenant_key, cause),
main_cause AS MATERIALIZED (
    SELECT tenant_key, cause, culprit, culprit_key, max(cause_ns), sum(cause_ns) AS lost_ns
    FROM by_cause GROUP BY tenant_key),
-- Where the list of stalls has no room for a tenant's, it still has its longest wait.
detail AS MATERIALIZED (
    SELECT key AS tenant_key,
        (SELECT coalesce(sum(wait_ns), 0) FROM usage WHERE tenant = shown.id AND role = 'vcpu')
            AS steal_ns,
        max((SELECT coalesce(max(duration_ns), 0) FROM stall WHERE tenant = shown.id),
            (SELECT coalesce(max(wait_max_ns), 0) FROM wait WHERE tenant = shown.id AND stalls),
            (SELECT 0 FROM wait UNION ALL SELECT 0 FROM stall)) AS stall_ns,
        (SELECT sum(count) FROM exit WHERE tenant = shown.id) AS exits
    FROM shown)
SELECT start_ns, end_ns, tenant, t.tenant_key, kind, cpu_ns, wait_ns,
    iif(kind = 'vm' AND wait_ns NOT NULL, steal_ns, NULL) AS steal_ns,
    quota_ns, cause, culprit, culprit_key,
    iif(cause != 'self' AND culprit NOT NULL, culprit, '(' || cause || ')') AS blame, exits,
    coalesce(lost_ns, wait_ns) AS lost_ns, stall_ns, state,
    kind || iif(state != 'running', ', ' || state, '') AS kind_and_state
FROM window CROSS JOIN tenants AS t LEFT JOIN main_cause USING (tenant_key)
LEFT JOIN detail USING (tenant_key)
ORDER BY cpu_ns + coalesce(lost_ns, wait_ns, 0) DESC, samples DESC, tenant, t.tenant_key
