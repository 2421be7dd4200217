-- One call's charge under one of a grant's limits. The amount is whole + nanos / 1e9 + attos / 1e18.
CREATE TABLE spending (
    id TEXT NOT NULL,
    key TEXT NOT NULL,
    whole BIGINT NOT NULL,
    nanos BIGINT NOT NULL,
    attos BIGINT NOT NULL,
    expires DOUBLE PRECISION NOT NULL,
    tenant TEXT,
    user_id TEXT,
    counter TEXT NOT NULL,
    PRIMARY KEY (id, key)
);
CREATE INDEX spending_totals ON spending (key, expires, whole, nanos, attos);
CREATE INDEX spending_expires ON spending (expires);
