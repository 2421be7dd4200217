-- These are NULL in entries from before this migration, which is how those are told apart.
ALTER TABLE journal ADD COLUMN scope TEXT;
ALTER TABLE journal ADD COLUMN sent_ns BIGINT;
-- When the call ran, for an entry whose `changed` is the later time at which it was recovered.
ALTER TABLE journal ADD COLUMN ran DOUBLE PRECISION;

-- Each caller's latest write. Every process has its own rows, so that replicas never wait for each other's.
CREATE TABLE last_writes (
    scope TEXT NOT NULL,
    process TEXT NOT NULL,
    nested BIGINT NOT NULL,
    trace_id TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    sent_ns BIGINT NOT NULL,
    expires DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (scope, process, nested)
);
CREATE INDEX last_writes_expires ON last_writes (expires);

-- The system's time when a plan was last saved, to compare with `sent_ns`.
ALTER TABLE plans ADD COLUMN saved_ns BIGINT;

-- 1 once the caller has been given an approved call's outcome.
ALTER TABLE approvals ADD COLUMN delivered BIGINT;

-- A repeat looks for open entries by fingerprint, however old they are. Nothing looks for them by process.
DROP INDEX journal_open;
CREATE INDEX journal_open ON journal (fingerprint) WHERE state IN ('claimed', 'sent', 'answered');
