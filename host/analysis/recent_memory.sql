-- In order of time.
SELECT key, end_ns, resident_bytes / readings AS resident_bytes,
    swapped_bytes / readings AS swapped_bytes,
    CAST(round(major_faults * 1e9 / span_ns) AS INTEGER) AS major_faults_rate
FROM footprint_over_time CROSS JOIN tenant ON tenant.id = tenant
WHERE readings > 0 AND key NOT NULL
