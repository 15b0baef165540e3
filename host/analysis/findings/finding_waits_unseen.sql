SELECT 'not recorded', NULL WHERE (SELECT max(wait_ns) FROM usage) IS NULL
UNION ALL
SELECT 'too many to read in a recording of this kind', 'CPU waits in single intervals'
FROM fact_intervals WHERE NOT are_listed AND NOT are_few
