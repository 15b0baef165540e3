-- The cap keeps every later sum of counts within 64 bits, even in a damaged recording.
SELECT tenant, process, space, stack, min(count, 1 << 31) FROM shown_sample
WHERE count > 0
ORDER BY tenant
