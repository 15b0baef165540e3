-- The two idlest CPUs that the VM :id has no vCPU on, of the NUMA nodes that it has one on.
WITH taken AS MATERIALIZED (
    SELECT cpu, node FROM fact_cpu
    WHERE EXISTS (SELECT * FROM fact_vcpu WHERE id = :id AND has_cpu(latest_cpus, cpu) IS NOT 0))
SELECT group_concat(cpu) AS cpus
FROM (SELECT cpu FROM fact_cpu
    WHERE cpu NOT IN (SELECT cpu FROM taken) AND node IN (SELECT node FROM taken)
    ORDER BY idle DESC, cpu LIMIT 2)
