"""Following a database, beside Debezium."""
