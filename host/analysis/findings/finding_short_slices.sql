SELECT id, 0 AS impact, switches, cpu_ns
FROM threshold, window, fact_tenant
WHERE cpu_ns < short_slice_us * 1e3 * switches AND cpu_ns >= busy_load * duration_ns
