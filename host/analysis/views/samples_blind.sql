-- Why the samples that the filters ask for could not be taken.
WITH sampler AS (SELECT EXISTS (SELECT * FROM meta WHERE key = 'sampler' AND value = 'bpf') AS is_bpf)
SELECT 'code was not measured: no samples were taken'
WHERE NOT EXISTS (SELECT * FROM meta WHERE key = 'sampler' OR key = 'sample_hz' AND value > 0)
    AND NOT EXISTS (SELECT * FROM sample)
UNION ALL
SELECT 'what ran while a tenant waited was not measured: that takes samples with BPF'
FROM filter, sampler
WHERE victim NOT NULL AND NOT is_bpf AND NOT EXISTS (SELECT * FROM victim_sample)
UNION ALL
SELECT 'the code that served exits was not measured: that takes samples with BPF'
FROM filter, sampler
WHERE filter.reason NOT NULL AND NOT is_bpf
    AND NOT EXISTS (SELECT * FROM sample WHERE sample.reason NOT NULL)
UNION ALL
SELECT 'code was not measured: these tenants ran mostly on CPUs that were not sampled'
WHERE EXISTS (SELECT * FROM shown) AND NOT EXISTS (SELECT * FROM shown WHERE id NOT IN unsampled)
