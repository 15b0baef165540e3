-- Why the worst victims waited, and who is to blame. fact_steal holds the steal view's rows.

DROP TABLE IF EXISTS temp.fact_part;
CREATE TEMP TABLE fact_part AS
SELECT v.id, cause, c.id AS culprit, wait_ns, 0 AS is_heavy
FROM fact_steal JOIN tenant AS v ON v.key = victim_key LEFT JOIN tenant AS c ON c.key = culprit_key
UNION ALL
SELECT id, cause, culprit, wait_ns, 1 FROM fact_worst CROSS JOIN heavy_wait ON victim = id;

-- A window may cut detail periods, and has no heavy waits for calm intervals. The account that
-- explains more is taken.
DROP TABLE IF EXISTS temp.fact_blame;
CREATE TEMP TABLE fact_blame AS
WITH
queued AS (SELECT * FROM fact_part WHERE cause NOT IN ('quota', 'shared-quota')),
better AS (
    SELECT id, total(iif(is_heavy, wait_ns, -wait_ns) * (cause != 'unattributed')) > 0 AS is_heavy
    FROM queued GROUP BY id)
SELECT id, CASE WHEN cause IN ('neighbour', 'host') THEN 'rivals' WHEN cause = 'self' THEN cause
        ELSE 'other' END AS cause,
    culprit, total(wait_ns) AS wait_ns, total(iif(cause = 'host', wait_ns, 0)) AS host_ns,
    total(iif(cause = 'wakeup', wait_ns, 0)) AS wakeup_ns,
    total(iif(cause = 'forced-idle', wait_ns, 0)) AS forced_idle_ns
FROM queued JOIN better USING (id, is_heavy)
GROUP BY 1, 2, 3;

-- Each victim, and the largest of those that it waited behind, with the CPUs that each used: in all,
-- before the trouble began, and where the victim waited.
DROP TABLE IF EXISTS temp.fact_contender;
CREATE TEMP TABLE fact_contender AS
WITH
contender AS (
    SELECT id AS victim, culprit AS id, wait_ns, host_ns
    FROM (SELECT *, row_number() OVER (PARTITION BY id ORDER BY wait_ns DESC) AS rank
        FROM fact_blame WHERE cause = 'rivals' AND culprit NOT NULL AND culprit != id)
    WHERE rank <= 5
    UNION ALL
    SELECT id, id, NULL, NULL FROM fact_worst),
contested AS MATERIALIZED (
    SELECT id AS victim, cpu FROM fact_worst CROSS JOIN fact_tenant AS t USING (id)
    CROSS JOIN placement AS p ON p.tenant = id
    WHERE p.wait_ns > 0 AND p.wait_ns >= 0.1 * p.run_ns),
used AS MATERIALIZED (
    SELECT c.*, (SELECT total(cpu_ns) FROM usage WHERE tenant = c.id) / duration_ns AS own_load,
        (SELECT total(cpu_ns) FROM indirect_work WHERE tenant = c.id) / duration_ns AS indirect_load,
        (SELECT total(run_ns) FROM placement WHERE tenant = c.id
            AND (c.victim, cpu) IN contested) / duration_ns AS contested_load,
        (SELECT max(load) FROM fact_before WHERE id IN (c.id, 0)) AS load_before,
        (SELECT coalesce(nullif(weight, 0), 100) FROM tenant WHERE id = c.id) AS weight
    FROM window, contender AS c)
SELECT victim, id, wait_ns, host_ns, weight, own_load, indirect_load, load_before,
    own_load + indirect_load AS load,
    iif(victim IN (SELECT victim FROM contested), contested_load, own_load) + indirect_load
        AS load_there,
    coalesce(own_load + indirect_load - load_before
        >= max(rise_load, min(coalesce(wait_ns / duration_ns / 2, load_before), load_before / 4)), 0)
        AS has_risen
FROM threshold, window, used;

-- Contention is mutual, so blame needs a reason. A victim that began the trouble itself has none.
-- Nor has one whose trouble came and went, or whom a limit held, since its rival then had more only
-- for having the CPU to itself. One whose weight was lowered from the usual 100 gives way by design.
DROP TABLE IF EXISTS temp.fact_rival;
CREATE TEMP TABLE fact_rival AS
WITH
fitful AS MATERIALIZED (
    SELECT victim FROM threshold, window,
        (SELECT DISTINCT victim, end_ns - start_ns AS length_ns, start_ns AS time_ns
        FROM heavy_wait_over_time WHERE victim IN fact_worst)
    GROUP BY victim HAVING total(length_ns) < steady_share * duration_ns
    UNION
    SELECT id FROM threshold, fact_victim WHERE quota_ns >= wait_share * runnable_ns),
reasoned AS (
    SELECT r.*, v.load_there AS victim_load, v.weight AS victim_weight,
        v.has_risen AS has_victim_risen, r.load_there / r.weight AS weighted_load,
        CASE
            WHEN r.wait_ns < iif(t.runtime = 'virtprof', 0.5, 0.2) * (SELECT total(wait_ns)
                FROM fact_blame AS b WHERE b.id = r.victim AND cause = 'rivals') THEN NULL
            WHEN r.has_risen AND NOT v.has_risen THEN 'rise'
            WHEN t.runtime = 'virtprof' THEN 'measuring'
            WHEN t.policy NOT NULL THEN 'policy'
            WHEN v.has_risen AND NOT r.has_risen OR r.victim IN fitful THEN NULL
            WHEN r.load_there / r.weight > over_share * v.load_there / v.weight THEN 'share'
        END AS reason
    FROM threshold, fact_contender AS r
    JOIN fact_contender AS v ON v.victim = r.victim AND v.id = r.victim
    CROSS JOIN tenant AS t ON t.id = r.id
    WHERE r.id != r.victim)
SELECT *, reason IS NULL AND 4 * victim_weight <= weight AND victim_weight < 100 AS is_given_way,
    row_number() OVER (PARTITION BY victim ORDER BY reason IS 'rise' DESC, reason IS NULL,
        iif(reason = 'share', weighted_load, 0) DESC, wait_ns DESC, id) AS rank
FROM reasoned;

-- A VM's other threads queue in any burst of work, as when it is started or its guest boots. These
-- are the victims whose vCPUs alone would be none, so that only a large wait behind others counts.
DROP TABLE IF EXISTS temp.fact_at_ease;
CREATE TEMP TABLE fact_at_ease AS
SELECT id, (whole_wait_ns - wait_ns) / (runnable_ns - vcpu_ns) AS helper_wait_share
FROM threshold, window,
    (SELECT v.id, runnable_ns, v.wait_ns AS whole_wait_ns, total(u.cpu_ns + u.wait_ns) AS vcpu_ns,
        total(u.wait_ns) AS wait_ns
    FROM fact_worst CROSS JOIN fact_victim AS v USING (id)
    LEFT JOIN usage AS u ON u.tenant = v.id AND role = 'vcpu'
    WHERE kind = 'vm' GROUP BY v.id)
WHERE wait_ns < max(wait_share * vcpu_ns, wait_load * duration_ns,
    iif(id IN fact_judged, incident_ms * 1e6, 0));

-- Each cause that is worth a finding. Where only their sum passes the thresholds, the largest speaks
-- for them all. A wait behind rivals takes the code of its culprit, or else of its larger part.
DROP TABLE IF EXISTS temp.fact_cause;
CREATE TEMP TABLE fact_cause AS
SELECT v.id,
    iif(cause != 'rivals', cause, iif(coalesce((SELECT 2 * r.host_ns > r.wait_ns FROM fact_rival AS r
        WHERE victim = v.id AND r.rank = 1 AND reason NOT NULL), 2 * host_ns > cause_ns),
        'host', 'neighbour')) AS cause,
    min(host_ns, cause_ns - host_ns) >= wait_share * runnable_ns AS has_both_kinds,
    cause_ns, wakeup_ns, forced_idle_ns, cause_ns / max(wanted_ns, duration_ns) AS impact, cpu_ns,
    wait_ns, wanted_ns, stalled_ns, longest_ns,
    p.cpus, spare_cpus, spare_cpu, p.spare_idle, is_near, is_repinned
FROM threshold AS limits, window,
    (SELECT id, cause, total(wait_ns) AS cause_ns, total(host_ns) AS host_ns,
        total(wakeup_ns) AS wakeup_ns, total(forced_idle_ns) AS forced_idle_ns,
        total(total(wait_ns) * (cause != 'self')) OVER (PARTITION BY id) AS foreign_ns,
        row_number() OVER (PARTITION BY id ORDER BY total(wait_ns) DESC) AS rank
    FROM fact_blame GROUP BY id, cause)
JOIN fact_victim AS v USING (id) LEFT JOIN fact_pinned AS p USING (id)
LEFT JOIN fact_at_ease AS at_ease USING (id)
LEFT JOIN (SELECT id, total(stalled_ns) AS stalled_ns, max(length_ns) AS longest_ns,
        CASE WHEN cause IN ('neighbour', 'host') THEN 'rivals' WHEN cause = 'self' THEN cause
            WHEN cause IN ('wakeup', 'forced-idle', 'unattributed') THEN 'other' END AS cause
    FROM fact_stall GROUP BY 1, 4) USING (id, cause)
WHERE (rank = 1 OR (cause_ns >= wait_share * runnable_ns AND cause_ns >= wait_load * duration_ns))
    -- A burst of a tenant's own work is seldom an incident.
    AND (v.id NOT IN fact_judged OR iif(cause = 'self', cause_ns >= burst_share * runnable_ns,
        foreign_ns >= wait_share * runnable_ns))
    AND (at_ease.id IS NULL OR cause != 'self' AND cause_ns >= wait_share * runnable_ns
        AND helper_wait_share * cause_ns / wait_ns >= helper_share);
