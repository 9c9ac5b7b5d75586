-- The dimension, in your PostgreSQL database.
CREATE TABLE products (
    slug text PRIMARY KEY,
    category text NOT NULL
);
INSERT INTO products VALUES
    ('rain-jacket', 'clothing'),
    ('wool-socks', 'clothing'),
    ('head-torch', 'navigation'),
    ('trail-map', 'navigation'),
    ('stove', 'camping'),
    ('two-person-tent', 'camping');
