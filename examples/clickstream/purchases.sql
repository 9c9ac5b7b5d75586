-- A slice of the raw stream, which is also a topic.
SELECT * FROM web.clicks WHERE event = 'purchase'
