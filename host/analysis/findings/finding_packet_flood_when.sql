SELECT victim AS id, start_ns, end_ns, total(run_ns + wait_ns) AS lost_ns
FROM threshold, packet_blame_over_time
GROUP BY victim, start_ns
HAVING lost_ns >= interrupt_share * (end_ns - start_ns)
