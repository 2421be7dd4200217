CREATE TABLE session_notes (
    scope TEXT NOT NULL,
    topic TEXT NOT NULL,
    note BLOB NOT NULL,
    expires DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (scope, topic)
);
CREATE INDEX session_notes_expires ON session_notes (expires);
