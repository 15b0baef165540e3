SELECT s.*, 0 AS is_critical, memory_bytes
FROM state_threshold, fact_spell AS s JOIN tenant USING (id)
WHERE state = 'ballooning' AND bytes >= balloon_mib << 20
