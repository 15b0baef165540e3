SELECT NULL AS id, queued_ns / (queued_ns + cpus * duration_ns) AS impact, cpus, idle, queued_ns,
    victims.count AS victims, (SELECT count(*) FROM budget) AS vcpus
FROM threshold, window, (SELECT count(*) AS cpus, avg(idle) AS idle FROM fact_cpu),
    (SELECT count(*) AS count, total(queued_ns) AS queued_ns FROM fact_victim
    WHERE id NOT IN (SELECT victim FROM fact_rival WHERE rank = 1 AND is_given_way)) AS victims
WHERE idle < full_idle AND queued_ns >= full_wait * cpus * duration_ns AND victims.count > 1
