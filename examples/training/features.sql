-- What the model saw when it served a request.
SELECT request_id, served_at, user_id, item_id, features FROM ml.features
