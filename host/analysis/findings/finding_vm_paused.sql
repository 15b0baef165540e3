-- Somebody may well have meant a pause, unless a fault caused it.
SELECT s.*, host_pid, reason IN ('io-error', 'crashed', 'watchdog') AS is_critical
FROM state_threshold, fact_spell AS s JOIN tenant USING (id)
WHERE state = 'paused'
    AND state_ns >= 1e6 * iif(reason IN ('stopped', 'frozen', 'unknown') AND NOT goes_on,
        pause_ms, state_ms)
