CREATE TABLE signals (topic TEXT PRIMARY KEY, serial BIGINT NOT NULL);

CREATE TABLE saved_values (key TEXT PRIMARY KEY, value BLOB NOT NULL);

-- One index only: every further one is paid for by every call.
CREATE TABLE audit (
    seq SERIAL,
    trace_id TEXT NOT NULL UNIQUE,
    started DOUBLE PRECISION NOT NULL,
    microseconds BIGINT NOT NULL,
    agent TEXT,
    session TEXT,
    tool TEXT NOT NULL,
    status TEXT NOT NULL,
    code TEXT,
    detail BLOB NOT NULL
);

CREATE TABLE tool_versions (
    name TEXT NOT NULL,
    version BIGINT NOT NULL,
    digest TEXT NOT NULL,
    definition BLOB NOT NULL,
    created DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (name, version)
);

CREATE TABLE journal (
    trace_id TEXT PRIMARY KEY,
    fingerprint TEXT NOT NULL,
    key TEXT UNIQUE,
    process TEXT NOT NULL,
    state TEXT NOT NULL,
    owed BIGINT NOT NULL,
    outcome BLOB,
    changed DOUBLE PRECISION NOT NULL,
    expires DOUBLE PRECISION NOT NULL
);
CREATE INDEX journal_fingerprint ON journal (fingerprint, changed);
CREATE INDEX journal_open ON journal (process) WHERE state IN ('claimed', 'sent', 'answered');
CREATE INDEX journal_expires ON journal (expires);
