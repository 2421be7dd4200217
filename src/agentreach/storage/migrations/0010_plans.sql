-- Only a plan with a held step is stored. `deadline` is when the first of its approvals expires.
CREATE TABLE plans (
    id TEXT PRIMARY KEY,
    key TEXT,
    fingerprint TEXT,
    state TEXT NOT NULL,
    process TEXT NOT NULL,
    turn BIGINT NOT NULL,
    owed BIGINT NOT NULL,
    changed DOUBLE PRECISION NOT NULL,
    deadline DOUBLE PRECISION NOT NULL,
    expires DOUBLE PRECISION NOT NULL,
    plan BLOB NOT NULL
);
CREATE INDEX plans_key ON plans (key);
CREATE INDEX plans_fingerprint ON plans (fingerprint);
CREATE INDEX plans_open ON plans (deadline) WHERE state != 'ended';
CREATE INDEX plans_expires ON plans (expires);
