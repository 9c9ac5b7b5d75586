-- Any row here is a click on a product that the database lacks.
SELECT event_time, product FROM web.detail WHERE product IS NOT NULL AND category IS NULL
