-- The sum of one count's charges that expire in the two minutes up to `expires`.
CREATE TABLE spending_buckets (
    key TEXT NOT NULL,
    expires DOUBLE PRECISION NOT NULL,
    whole BIGINT NOT NULL,
    nanos BIGINT NOT NULL,
    attos BIGINT NOT NULL,
    PRIMARY KEY (key, expires)
);
CREATE INDEX spending_buckets_expires ON spending_buckets (expires);
INSERT INTO spending_buckets
SELECT key, ROUND(expires / 120 + 0.4999999) * 120, SUM(whole), SUM(nanos), SUM(attos) FROM spending GROUP BY 1, 2;
