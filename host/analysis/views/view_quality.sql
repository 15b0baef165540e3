SELECT what, count FROM quality_count ORDER BY what
