-- A victim's losses to all others' packets count together, and the largest part names the culprit.
-- A pod's packets are its sandbox's, whose name starts those of the pod's containers.
WITH
flow AS (
    SELECT victim, culprit, interface, path, max(run_ns + wait_ns), total(run_ns + wait_ns) AS part_ns,
        total(run_ns) AS run_ns, total(wait_ns) AS wait_ns
    FROM packet_blame CROSS JOIN tenant AS v ON v.id = victim CROSS JOIN tenant AS c ON c.id = culprit
    WHERE instr(v.name, c.name || '/') IS NOT 1
    GROUP BY victim, culprit),
flood AS (
    SELECT victim, culprit, interface, path, max(part_ns) AS culprit_ns, total(part_ns) AS lost_ns,
        total(run_ns) AS cut_ns, total(wait_ns) AS behind_ns
    FROM flow GROUP BY victim)
SELECT t.id, min(1, lost_ns / max(wanted_ns, duration_ns)) AS impact, lost_ns, wanted_ns, cut_ns,
    behind_ns, t.queued_ns, culprit_ns, interface, path, c.name AS culprit, c.key AS culprit_key,
    (SELECT iif(path = 'received', rx_packets, tx_packets) FROM net
        WHERE net.tenant = f.culprit AND net.interface = f.interface) AS packets,
    (SELECT cpu_ns FROM indirect_work AS w WHERE w.tenant = f.culprit AND w.kind = 'softirq')
        AS softirq_ns
FROM threshold, window, flood AS f CROSS JOIN fact_tenant AS t ON t.id = f.victim
CROSS JOIN tenant AS c ON c.id = f.culprit
WHERE lost_ns >= interrupt_share * wanted_ns AND lost_ns >= wait_load * duration_ns
