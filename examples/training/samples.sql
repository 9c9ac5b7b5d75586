-- A request is a sample once both of its halves have come, in either order.
SELECT * FROM ml.stitched WHERE served_at IS NOT NULL AND label IS NOT NULL
