-- It weighs what the victim's largest cause does, so that it ranks right after that.
SELECT id, (SELECT max(impact) FROM fact_cause WHERE fact_cause.id = p.id) AS impact, queued_ns,
    wanted_ns, p.cpus, spare_cpus, spare_cpu, spare_idle, is_near, is_repinned,
    (SELECT count(*) FROM fact_victim AS other WHERE other.cpus = p.cpus) - 1 AS companions
FROM fact_pinned AS p JOIN fact_victim USING (id)
