-- Dirty logging shows only to BPF.
SELECT 'not recorded', NULL WHERE NOT EXISTS (SELECT * FROM meta WHERE key = 'states')
UNION ALL
SELECT 'no BPF', 'migrations without libvirt'
WHERE NOT EXISTS (SELECT * FROM meta WHERE key = 'knows_blocked' AND value)
    AND EXISTS (SELECT * FROM shown
        WHERE accelerator = 'kvm' AND runtime != 'libvirt-qemu' AND id IN present)
