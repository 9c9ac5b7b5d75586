"""Tables on S3, beside tables in a folder."""
