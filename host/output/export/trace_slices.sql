-- The slices, in the order in which they were stored. The CPUs show those of the tenants that match
-- --tenant, and a vCPU has tracks of its own if its tenant is shown.
WITH who AS MATERIALIZED (
    SELECT thread, s.start_ns, t.name AS tenant, t.key, v.vcpu, s.host_tid, s.name,
        t.id IN matching AS is_on_cpus, v.id NOT NULL AND t.id IN subject AS has_tracks
    FROM slice_thread_over_time AS s CROSS JOIN tenant AS t ON t.id = s.tenant
    LEFT JOIN vcpu AS v ON v.id = s.vcpu)
SELECT tenant, key, vcpu, host_tid, name, began_ns, duration_ns, state, s.reason, cpu,
    state = 'running' AND coalesce(is_on_cpus, s.thread IS NULL AND NOT has_tenants), has_tracks,
    -- The end of an interval may have cut an exit, but two that only adjoin are still two.
    state != 'exit' OR began_ns = s.start_ns
FROM filter CROSS JOIN slice_over_time AS s LEFT JOIN who USING (thread, start_ns)
WHERE state != 'exit' OR filter.reason IS NULL OR s.reason = filter.reason COLLATE NOCASE
