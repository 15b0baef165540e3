-- Halts are idleness, and PAUSE has a rule of its own. A storm is a device's if that has at least half
-- of its exits; `device` is null where that one has no name. Faults on memory are to be expected of a
-- VM that is being migrated, or whose balloon inflates, which has findings of its own. A guest that
-- has just started scans its PCI bus.
WITH
storm AS MATERIALIZED (
    SELECT t.id, reason, count, handling_ns, cpu_ns
    FROM threshold, window, fact_tenant AS t CROSS JOIN exit ON exit.tenant = t.id
    WHERE count >= storm_rate * duration_ns / 1e9 AND handling_ns >= storm_share * cpu_ns
        AND cpu_ns >= busy_load * duration_ns
        AND reason NOT LIKE '%hlt' AND reason NOT LIKE 'mwait%' AND reason NOT LIKE 'pause%'),
device AS (
    SELECT a.tenant, a.reason, device, access, address, max(a.count), sum(a.count) AS accesses
    FROM (SELECT NULL FROM storm LIMIT 1) CROSS JOIN shown_access AS a
    WHERE a.tenant IN (SELECT id FROM storm)
    GROUP BY a.tenant, a.reason, coalesce(device, iif(access = 'mmio', address >> 12, address))),
busiest AS MATERIALIZED (
    SELECT tenant, reason, device, access, address, max(accesses) AS accesses
    FROM device GROUP BY tenant, reason)
SELECT s.id, 1.0 * handling_ns / max(cpu_ns, duration_ns) AS impact, s.reason, count, handling_ns,
    cpu_ns, device, access, iif(address IS NULL, NULL, printf('0x%x', address)) AS address, accesses,
    emulated_nic, emulated_disk
FROM window, storm AS s CROSS JOIN tenant ON tenant.id = s.id
LEFT JOIN busiest AS b ON b.tenant = s.id AND b.reason = s.reason AND accesses >= count / 2
WHERE (access NOT NULL OR lower(s.reason) NOT IN ('npf', 'ept_violation', 'pml_full')
        OR NOT EXISTS (SELECT * FROM state WHERE state.tenant = s.id
            AND (state = 'migrating' OR state.reason = 'inflating')))
    AND NOT (device IS 'pci-config' AND gone_ns IS NULL AND EXISTS (
        SELECT * FROM fact_vcpu AS v WHERE v.id = s.id AND wall_ns < min(duration_ns - 1e8, 60e9)))
