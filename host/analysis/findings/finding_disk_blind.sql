-- Without BPF, libvirt may still tell of its VMs. A reading makes up for the time that it was overdue.
WITH
state AS (
    SELECT EXISTS (SELECT * FROM meta WHERE key = 'knows_storage') AS knows_vms,
        EXISTS (SELECT * FROM meta WHERE key = 'times_io_limits')
            OR EXISTS (SELECT * FROM disk) AS knows_devices),
gaps AS (
    SELECT count(DISTINCT tenant) AS vms, min(name) AS name, group_concat(DISTINCT CASE reason
        WHEN 'libvirt' THEN 'no answer from libvirt'
        WHEN 'bpf' THEN 'needs BPF or libvirt'
        WHEN 'kernel' THEN 'this kernel needs libvirt for that'
        WHEN 'unseen' THEN 'no disk was found'
        WHEN 'overdue' THEN 'too many disks for so short a window'
        ELSE reason || iif(reason GLOB 'vhost-*', ' bypasses QEMU', ' needs libvirt') END) AS reasons
    FROM window, storage_gap CROSS JOIN shown ON shown.id = tenant
    WHERE reason != 'overdue' OR span_ns >= duration_ns)
SELECT CASE WHEN NOT knows_vms THEN 'not recorded' WHEN NOT knows_devices THEN 'needs BPF'
        ELSE replace(reasons, ',', ', ') END,
    CASE WHEN NOT knows_vms THEN iif(knows_devices, 'VMs'' own disks', NULL)
        WHEN NOT knows_devices THEN iif(EXISTS (SELECT * FROM guest_disk), 'the host''s disks', NULL)
        ELSE 'the disks of ' || iif(vms = 1, name, vms || ' VMs') END
FROM state, gaps
WHERE NOT knows_vms OR NOT knows_devices OR vms > 0
