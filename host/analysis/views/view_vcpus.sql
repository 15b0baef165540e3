SELECT name AS tenant, key AS tenant_key, v.vcpu, vcpu_id, host_tid, wall_ns, run_ns, wait_ns,
    quota_ns, halted_ns, blocked_ns, guest_ns, exit_ns, vmm_ns, poll_ns
FROM budget CROSS JOIN vcpu AS v ON v.id = budget.vcpu CROSS JOIN shown ON shown.id = v.tenant
ORDER BY wait_ns DESC, run_ns DESC, name, key, v.vcpu
