SELECT s.*, 0 AS is_critical,
    (SELECT sum(cpu_ns) FROM usage WHERE tenant = s.id AND role = 'emulator') AS emulator_ns
FROM state_threshold, fact_spell AS s
WHERE state = 'migrating' AND state_ns >= state_ms * 1e6
