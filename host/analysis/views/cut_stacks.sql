-- A row if so many user stacks were cut short that the inclusive figures mislead.
SELECT 100.0 * cut.count / stacks.count AS percent
FROM quality_count AS cut, quality_count AS stacks
WHERE cut.what = 'user_stacks_cut' AND stacks.what = 'user_stacks' AND stacks.count >= 50
    AND cut.count > stacks.count / 4
