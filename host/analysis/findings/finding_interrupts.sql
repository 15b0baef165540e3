-- A container's own network calls run as soft interrupts too, so only VMs are judged.
SELECT shown.id, max(min(1, 1.0 * (hard_ns + soft_ns) / max(run_ns, duration_ns))) AS impact, i.cpu,
    hard_ns, soft_ns, hard_ns + soft_ns AS lost_ns, run_ns,
    (SELECT min(vcpu) FROM fact_vcpu AS v WHERE v.id = shown.id AND v.cpus = CAST(i.cpu AS TEXT))
        AS vcpu
FROM threshold, window, shown CROSS JOIN interrupt AS i ON i.tenant = shown.id
CROSS JOIN placement AS p ON p.tenant = i.tenant AND p.cpu = i.cpu
WHERE kind = 'vm' AND run_ns >= busy_load * duration_ns
    AND hard_ns + soft_ns >= interrupt_share * run_ns
GROUP BY shown.id
