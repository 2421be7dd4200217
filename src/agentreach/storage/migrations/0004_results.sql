-- One row for each call of a session, and for each result that has a handle. Rows are only ever appended, so that they
-- can share the audit's batch; a result's sequence number is its position among its tool's rows.
CREATE TABLE results (
    seq SERIAL,
    scope TEXT NOT NULL,
    tool TEXT NOT NULL,
    status TEXT NOT NULL,
    trace_id TEXT,
    handle TEXT,
    name TEXT,
    raw BIGINT NOT NULL,
    shown BIGINT NOT NULL,
    expires DOUBLE PRECISION NOT NULL,
    -- Last, so that SQLite reads the other columns without walking through these.
    data BLOB,
    words BLOB
);
CREATE INDEX results_scope ON results (scope, tool, seq);
CREATE INDEX results_handle ON results (handle) WHERE handle IS NOT NULL;
CREATE INDEX results_name ON results (scope, name, seq) WHERE name IS NOT NULL;

-- What a live session's deleted rows added up to, so that its numbers and totals carry on.
CREATE TABLE result_tallies (
    scope TEXT NOT NULL,
    tool TEXT NOT NULL,
    calls BIGINT NOT NULL,
    results BIGINT NOT NULL,
    raw BIGINT NOT NULL,
    shown BIGINT NOT NULL,
    PRIMARY KEY (scope, tool)
);
