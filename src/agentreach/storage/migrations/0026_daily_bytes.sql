-- The bytes that an agent's calls, or those of one of its tenants, have stored in the day that ends at `expires`.
CREATE TABLE daily_bytes (
    payer TEXT PRIMARY KEY,
    stored BIGINT NOT NULL,
    expires DOUBLE PRECISION NOT NULL
);
CREATE INDEX daily_bytes_expires ON daily_bytes (expires);
