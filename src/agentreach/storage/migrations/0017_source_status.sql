-- Each process's view of each source, so that `reach status` and `reach logs` can see into an editor's process.
CREATE TABLE source_status (
    process TEXT NOT NULL,
    source TEXT NOT NULL,
    -- The state, the reason and the log, sealed.
    report TEXT NOT NULL,
    -- 1 while the process has yet to act on a request to restart the source.
    restart BIGINT NOT NULL,
    expires DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (process, source)
);
CREATE INDEX source_status_expires ON source_status (expires);
