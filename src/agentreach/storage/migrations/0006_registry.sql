ALTER TABLE tool_versions ADD COLUMN home TEXT NOT NULL DEFAULT 'config';
ALTER TABLE tool_versions ADD COLUMN author TEXT;
ALTER TABLE tool_versions ADD COLUMN written DOUBLE PRECISION;

-- A removed entry stays, with no value, so that the other processes learn of its removal.
CREATE TABLE registry_entries (
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    value BLOB,
    serial BIGINT NOT NULL,
    PRIMARY KEY (kind, name)
);
CREATE INDEX registry_entries_serial ON registry_entries (serial);

CREATE TABLE registry_serial (id BIGINT PRIMARY KEY, serial BIGINT NOT NULL);

CREATE TABLE tool_pins (
    scope TEXT NOT NULL,
    name TEXT NOT NULL,
    version BIGINT NOT NULL,
    expires DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (scope, name)
);
CREATE INDEX tool_pins_expires ON tool_pins (expires);

CREATE TABLE upstream_tools (
    source TEXT NOT NULL,
    name TEXT NOT NULL,
    digest TEXT NOT NULL,
    accepted BLOB NOT NULL,
    change_id TEXT,
    change_digest TEXT,
    change BLOB,
    seen DOUBLE PRECISION,
    rejected BIGINT NOT NULL,
    PRIMARY KEY (source, name)
);
