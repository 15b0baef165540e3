SELECT id, poll_ns / max(run_ns, duration_ns) AS impact, poll_ns, run_ns
FROM threshold, window,
    (SELECT id, total(poll_ns) AS poll_ns, total(run_ns) AS run_ns FROM fact_vcpu GROUP BY id)
WHERE poll_ns >= poll_share * run_ns AND poll_ns >= busy_load * duration_ns
