WITH
-- A row if the recording tells why vCPUs slept. A trace does not.
causes AS MATERIALIZED (
    SELECT NULL FROM meta WHERE key = 'knows_blocked'
        AND NOT EXISTS (SELECT * FROM meta WHERE key = 'source' AND value = 'import')),
part AS MATERIALIZED (
    SELECT b.vcpu, cause, thread, b.host_tid, thread_cause, frame.function,
        sum(blocked_ns) AS part_ns, sum(sum(blocked_ns)) OVER (PARTITION BY b.vcpu) AS lost_ns,
        sum(sum(blocked_ns)) OVER (PARTITION BY b.vcpu, cause) AS cause_ns
    FROM causes CROSS JOIN blocked_time AS b
    LEFT JOIN stack ON stack.id = b.stack LEFT JOIN frame ON frame.id = stack.frame
    WHERE b.vcpu NOT NULL AND cause IN ('vmm-lock', 'disk', 'other')
    GROUP BY 1, 2, 3, 4, 5, 6),
ranked AS (
    SELECT *, row_number() OVER (PARTITION BY vcpu
        ORDER BY cause_ns DESC, cause, function IS NULL AND thread IS NULL, part_ns DESC) AS rank
    FROM part),
blocked_vcpu AS (
    SELECT v.tenant AS id, v.vcpu, lost_ns, wall_ns, run_ns,
        run_ns + wait_ns + (SELECT sum(b.blocked_ns) FROM blocked_time AS b
            WHERE b.tenant = v.tenant AND b.vcpu = v.id) AS wanted_ns,
        cause, thread, ranked.host_tid, thread_cause, function, part_ns
    FROM ranked CROSS JOIN budget USING (vcpu) CROSS JOIN vcpu AS v ON v.id = ranked.vcpu
    WHERE rank = 1 AND v.tenant IN subject
    UNION ALL
    -- With no causes, a vCPU that is paused, or whose VMM handles HLT, is known by hardly running.
    SELECT id, vcpu, blocked_ns, wall_ns, run_ns, run_ns + wait_ns + blocked_ns, NULL, NULL, NULL,
        NULL, NULL, NULL
    FROM threshold, fact_vcpu
    WHERE run_ns >= wait_load * wall_ns AND NOT EXISTS (SELECT * FROM causes))
SELECT b.*, max(1.0 * lost_ns / wall_ns) AS impact,
    (SELECT sum(blocked_ns) FROM blocked_time WHERE tenant = b.id AND vcpu IS NULL AND cause = 'disk')
        AS helpers_disk_ns
FROM threshold, blocked_vcpu AS b
WHERE lost_ns >= blocked_share * wall_ns
GROUP BY id
