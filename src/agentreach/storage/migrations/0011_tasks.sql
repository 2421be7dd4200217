CREATE TABLE tasks (
    id TEXT PRIMARY KEY,
    scope TEXT NOT NULL,
    identity TEXT NOT NULL,
    trace_id TEXT NOT NULL,
    tool TEXT NOT NULL,
    effect TEXT NOT NULL,
    process TEXT NOT NULL,
    state TEXT NOT NULL,
    report BLOB NOT NULL,
    created DOUBLE PRECISION NOT NULL,
    changed DOUBLE PRECISION NOT NULL,
    expires DOUBLE PRECISION NOT NULL
);
CREATE INDEX tasks_running ON tasks (identity) WHERE state = 'working';
CREATE INDEX tasks_expires ON tasks (expires);

-- What a caller sent to a running task, from whichever process.
CREATE TABLE task_notes (
    task TEXT NOT NULL,
    key TEXT NOT NULL,
    note BLOB NOT NULL,
    PRIMARY KEY (task, key)
);
