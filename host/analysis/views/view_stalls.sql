WITH
piece AS (
    SELECT name, key, s.tenant, host_tid, began_ns, role, vcpu, cause, culprit, process, stack, part_ns,
        max(duration_ns) OVER whole AS duration_ns, NOT sum(ends) OVER whole AS is_open
    FROM shown CROSS JOIN stall AS s ON s.tenant = shown.id
    WINDOW whole AS (PARTITION BY host_tid, began_ns)),
-- Beside a single max(), the other columns are those of the row that has it.
share AS (
    SELECT *, max(part_ns), sum(part_ns) AS culprit_ns FROM piece
    GROUP BY host_tid, began_ns, cause, culprit),
joined AS (SELECT *, max(culprit_ns) FROM share GROUP BY host_tid, began_ns),
-- The intervals in which it was mostly a shared limit that held a tenant, and its largest other user.
shared_limit AS MATERIALIZED (
    SELECT tenant, role, start_ns, nullif(culprit, tenant) AS culprit,
        max(iif(culprit != tenant, wait_ns, 0))
    FROM (SELECT NULL FROM throttle WHERE cause = 'shared-quota' LIMIT 1)
    CROSS JOIN throttle_over_time
    GROUP BY tenant, role, start_ns
    HAVING total(iif(cause = 'shared-quota', wait_ns, -wait_ns)) > 0),
named_stack AS NOT MATERIALIZED (
    SELECT stack.id, coalesce((SELECT function FROM inlined WHERE inlined.frame = frame.id
        ORDER BY depth DESC), function) AS function
    FROM stack CROSS JOIN frame ON frame.id = stack.frame),
sampled AS (
    SELECT s.host_tid, began_ns, p.tenant, p.name, p.host_pid,
        (SELECT function FROM named_stack WHERE id = s.stack) AS function, sum(count) AS count
    FROM stall_sample AS s LEFT JOIN process AS p ON p.id = s.process
    GROUP BY s.host_tid, began_ns, s.process, function),
hottest AS MATERIALIZED (SELECT *, max(count) FROM sampled GROUP BY host_tid, began_ns)
SELECT j.began_ns AS start_ns, j.duration_ns, j.name AS tenant, j.key AS tenant_key, j.role,
    v.vcpu, j.host_tid, iif(l.tenant, 'shared-quota', coalesce(j.cause, 'unattributed')) AS cause,
    c.name AS culprit, c.key AS culprit_key,
    -- Samples may know the process inside a guest.
    coalesce(iif(h.host_pid IS NULL, h.name, NULL), j.process) AS process,
    coalesce((SELECT function FROM named_stack WHERE id = j.stack), h.function) AS function,
    is_open, culprit_ns
FROM joined AS j CROSS JOIN window AS w CROSS JOIN filter
LEFT JOIN vcpu AS v ON v.id = j.vcpu
LEFT JOIN shared_limit AS l ON j.cause = 'quota' AND l.tenant = j.tenant AND l.role = j.role
    AND l.start_ns = (SELECT max(start_ns) FROM interval
        WHERE start_ns <= max(j.began_ns + j.duration_ns / 2, w.start_ns))
LEFT JOIN tenant AS c ON c.id = coalesce(l.culprit, j.culprit)
-- In another interval of the stall, the samples were perhaps of another culprit.
LEFT JOIN hottest AS h ON h.host_tid = j.host_tid AND h.began_ns = j.began_ns AND j.culprit
    AND (h.tenant IS NULL OR h.name = j.process OR (h.tenant = j.culprit AND h.host_pid IS NULL))
WHERE filter.victim IS NULL OR NOT filter.has_tenants OR c.id IN matching
ORDER BY j.duration_ns DESC, j.began_ns, j.host_tid
