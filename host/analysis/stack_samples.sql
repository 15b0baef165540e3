-- The cap keeps every later sum of counts within 64 bits, even in a damaged recording.
SELECT t.name, key, kind, p.name, space, stack, min(count, 1 << 31)
FROM shown_sample AS s CROSS JOIN tenant AS t ON t.id = s.tenant
LEFT JOIN process AS p ON p.id = s.process
WHERE count > 0
ORDER BY t.id
