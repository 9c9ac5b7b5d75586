-- The funnel of each category, hour by hour.
SELECT
    date_trunc('hour', event_time) AS hour,
    category,
    count(DISTINCT user_id) AS visitors,
    count(*) FILTER (event = 'view') AS views,
    count(*) FILTER (event = 'purchase') AS purchases,
    sum(amount) AS sales
FROM web.detail
WHERE product IS NOT NULL
GROUP BY ALL
