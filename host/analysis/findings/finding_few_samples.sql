WITH busiest AS (
    SELECT id, cpu_ns, (SELECT total(count) FROM sample WHERE sample.tenant = t.id) AS samples
    FROM threshold, window,
        (SELECT * FROM fact_tenant WHERE id NOT IN unsampled ORDER BY cpu_ns DESC LIMIT 1) AS t
    WHERE cpu_ns >= busy_load * duration_ns)
SELECT id, 0 AS impact, samples, cpu_ns, meta.value AS sample_hz
FROM threshold, busiest, meta
WHERE samples < few_samples AND meta.key = 'sample_hz' AND meta.value > 0
