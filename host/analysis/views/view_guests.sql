-- The span runs from a guest's first reading to its last, so it is a little shorter than the window.
SELECT name AS tenant, key AS tenant_key, steal_ns AS guest_steal_ns, host_wait_ns,
       round(load1_milli / 1000.0 / readings, 2) AS load1,
       round(1.0 * runnable / readings, 2) AS runnable,
       span_ns, busy_ns AS guest_busy_ns, cpu_pressure_ns, memory_pressure_ns, io_pressure_ns
FROM shown CROSS JOIN guest ON guest.tenant = shown.id
ORDER BY 1.0 * steal_ns / span_ns DESC, key
