-- One clean row for each click of a person, with its product's category.
SELECT
    c.event_time,
    c.user_id,
    c.event,
    c.country,
    c.device.type AS device,
    c.product,
    p.category,
    c.amount
FROM web.clicks c
LEFT JOIN shop.products p ON p.slug = c.product
WHERE c.device.type IS DISTINCT FROM 'bot'
