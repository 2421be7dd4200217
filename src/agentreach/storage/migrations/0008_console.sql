CREATE TABLE logins (hash TEXT PRIMARY KEY, key_hash TEXT NOT NULL, expires DOUBLE PRECISION NOT NULL);
CREATE INDEX logins_expires ON logins (expires);

-- Writes with unknown outcomes. They are copied from the journal, which forgets them after a day.
CREATE TABLE doubts (trace_id TEXT PRIMARY KEY, settled BIGINT NOT NULL);
CREATE INDEX doubts_open ON doubts (trace_id) WHERE settled = 0;
CREATE INDEX journal_unknown ON journal (trace_id) WHERE state = 'unknown';

-- Tokens that a view saved. Only a call that had one sets this.
ALTER TABLE audit ADD COLUMN saved BIGINT;

CREATE TABLE audit_cursors (
    name TEXT PRIMARY KEY,
    seq BIGINT NOT NULL,
    waiting TEXT NOT NULL,
    turn TEXT NOT NULL,
    process TEXT NOT NULL
);

-- One batch of the audit, with like rows counted together. Empty between transactions.
CREATE TABLE audit_batch (
    block BIGINT NOT NULL,
    hour BIGINT NOT NULL,
    tool TEXT NOT NULL,
    agent TEXT NOT NULL,
    session TEXT,
    status TEXT NOT NULL,
    code TEXT NOT NULL,
    bucket BIGINT NOT NULL,
    calls BIGINT NOT NULL,
    saved BIGINT NOT NULL,
    earliest DOUBLE PRECISION NOT NULL,
    latest DOUBLE PRECISION NOT NULL
);

-- What each block of consecutive audit rows holds. Every key begins with the block, so these only grow at the end.
CREATE TABLE audit_blocks (
    block BIGINT PRIMARY KEY,
    earliest DOUBLE PRECISION NOT NULL,
    latest DOUBLE PRECISION NOT NULL
);
CREATE TABLE audit_kinds (
    block BIGINT NOT NULL,
    tool TEXT NOT NULL,
    agent TEXT NOT NULL,
    status TEXT NOT NULL,
    code TEXT NOT NULL,
    PRIMARY KEY (block, tool, agent, status, code)
);
CREATE TABLE audit_sessions (
    block BIGINT NOT NULL,
    session TEXT NOT NULL,
    agent TEXT NOT NULL,
    latest DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (block, session, agent)
);

-- The kind 'hour' is a tool's calls in one hour and latency bucket, where the name '' is all tools together.
-- The kinds 'tool' and 'agent' are a whole day's. `period` counts hours or days from the epoch.
CREATE TABLE call_totals (
    kind TEXT NOT NULL,
    period BIGINT NOT NULL,
    name TEXT NOT NULL,
    bucket BIGINT NOT NULL,
    calls BIGINT NOT NULL,
    ok BIGINT NOT NULL,
    failed BIGINT NOT NULL,
    wrong_tool BIGINT NOT NULL,
    wrong_arguments BIGINT NOT NULL,
    saved BIGINT NOT NULL,
    ran BIGINT NOT NULL,
    buckets BIGINT NOT NULL,
    PRIMARY KEY (kind, period, name, bucket)
);
