-- A count is scaled up for the time in which its event had no counter of the PMU.
WITH scaled AS (
    SELECT name, key, event,
        CASE WHEN running_ns = enabled_ns THEN count
             ELSE CAST(round(1.0 * count * enabled_ns / running_ns) AS INTEGER) END AS count,
        coalesce(1.0 * running_ns / enabled_ns, 1.0) AS running_fraction
    FROM shown CROSS JOIN counter ON counter.tenant = shown.id
)
SELECT own.name AS tenant, own.key AS tenant_key, own.event, own.count, own.running_fraction,
    -- Against the cycles that have the same modifiers.
    (SELECT round(1.0 * own.count / cycles.count, 2) FROM scaled AS cycles
     WHERE own.event GLOB 'instructions*' AND cycles.key = own.key
         AND cycles.event IN ('cycles' || substr(own.event, 13),
                              'cpu-cycles' || substr(own.event, 13))) AS instructions_per_cycle
FROM scaled AS own
ORDER BY own.event, own.count DESC, own.key
