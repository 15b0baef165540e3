SELECT v.id, wait_ns / max(runnable_ns, duration_ns) AS impact, vcpus, wait_ns, runnable_ns,
    (SELECT total(count) FROM exit WHERE exit.tenant = v.id AND reason LIKE 'pause%') AS pauses
FROM threshold, window,
    (SELECT id, count(*) AS vcpus, total(wait_ns) AS wait_ns, total(wait_ns + run_ns) AS runnable_ns
    FROM fact_vcpu GROUP BY id) AS v
WHERE vcpus > 1 AND wait_ns >= wait_share * runnable_ns AND wait_ns >= wait_load * duration_ns
    AND pauses >= pause_rate * duration_ns / 1e9
