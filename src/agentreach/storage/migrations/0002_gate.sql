CREATE TABLE keys (
    hash TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    issued BIGINT NOT NULL,
    revoked DOUBLE PRECISION
);

CREATE TABLE sessions (
    scope TEXT PRIMARY KEY,
    agent TEXT,
    id TEXT NOT NULL,
    context BLOB NOT NULL,
    expires DOUBLE PRECISION NOT NULL
);
CREATE INDEX sessions_expires ON sessions (expires);

CREATE TABLE tokens (hash TEXT PRIMARY KEY, scope TEXT NOT NULL, issuer TEXT, expires DOUBLE PRECISION NOT NULL);
CREATE INDEX tokens_expires ON tokens (expires);

CREATE TABLE approvals (
    id TEXT PRIMARY KEY,
    identity TEXT NOT NULL,
    state TEXT NOT NULL,
    process TEXT NOT NULL,
    held BLOB NOT NULL,
    decision BLOB,
    outcome BLOB,
    deadline DOUBLE PRECISION NOT NULL,
    expires DOUBLE PRECISION NOT NULL
);
CREATE UNIQUE INDEX approvals_pending ON approvals (identity) WHERE state = 'pending';
CREATE INDEX approvals_expires ON approvals (expires);

CREATE TABLE rate_hits (
    key TEXT NOT NULL,
    n BIGINT NOT NULL,
    expires DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (key, n)
);
CREATE INDEX rate_hits_expires ON rate_hits (expires);
