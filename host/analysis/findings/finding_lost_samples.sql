SELECT NULL AS id, 0 AS impact, lost, lost + (SELECT total(count) FROM sample) AS taken
FROM threshold, (SELECT count AS lost FROM quality_count WHERE what = 'samples_lost' AND count > 0)
WHERE lost >= lost_share * taken
