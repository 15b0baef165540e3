-- A paused vCPU is blocked too, but hardly runs. So is an idle one whose VMM handles HLT.
SELECT id, max(1.0 * blocked_ns / wall_ns) AS impact, vcpu, blocked_ns, wall_ns, run_ns
FROM threshold, fact_vcpu AS v
WHERE blocked_ns >= blocked_share * wall_ns AND run_ns >= wait_load * wall_ns
GROUP BY id
