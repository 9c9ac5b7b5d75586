-- What the user then did.
SELECT request_id, labelled_at, (outcome = 'click')::INTEGER AS label FROM ml.labels
