-- Only sums are recorded, so the overlap is what chance would give.
WITH
busy AS MATERIALIZED (
    SELECT cpu, package, core, 1 - idle AS load FROM cpu JOIN fact_cpu USING (cpu)),
pair AS MATERIALIZED (
    SELECT a.cpu, b.cpu AS sibling, b.load FROM busy AS a JOIN busy AS b USING (package, core)
    WHERE a.cpu != b.cpu),
overlap AS (
    SELECT t.id, cpu_ns, p.cpu, sibling,
        p.run_ns * max(0, load - (SELECT total(own.run_ns) FROM placement AS own
            WHERE own.tenant = t.id AND own.cpu = sibling) / duration_ns) AS shared_ns
    FROM (SELECT NULL FROM pair LIMIT 1) CROSS JOIN threshold CROSS JOIN window
    CROSS JOIN fact_tenant AS t CROSS JOIN placement AS p ON p.tenant = t.id
    CROSS JOIN pair ON pair.cpu = p.cpu
    WHERE cpu_ns >= busy_load * duration_ns AND kind != 'service')
SELECT * FROM (
    SELECT id, total(shared_ns) / max(cpu_ns, duration_ns) AS impact, cpu_ns,
        total(shared_ns) AS shared_ns, max(shared_ns), cpu, sibling
    FROM window, overlap GROUP BY id), threshold
WHERE shared_ns >= sibling_share * cpu_ns
ORDER BY impact DESC
LIMIT (SELECT victims FROM threshold)
