SELECT id, 0 AS impact, migrations, cpu_ns
FROM threshold, window, fact_tenant
WHERE migrations >= migration_rate * cpu_ns / 1e9 AND cpu_ns >= busy_load * duration_ns
