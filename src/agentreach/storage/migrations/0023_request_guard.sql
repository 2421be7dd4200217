-- What the user said, sealed. `session` is the key of the row in `sessions` with which a message ends.
CREATE TABLE user_messages (
    seq SERIAL,
    scope TEXT NOT NULL,
    session TEXT NOT NULL,
    digest TEXT NOT NULL,
    message BLOB NOT NULL
);
CREATE UNIQUE INDEX user_messages_scope ON user_messages (scope, digest);

-- The calls that the request guard must know of and `results` does not show, such as a plan's steps.
CREATE TABLE guard_calls (
    seq SERIAL,
    scope TEXT NOT NULL,
    trace_id TEXT NOT NULL,
    expires DOUBLE PRECISION NOT NULL,
    seen BLOB NOT NULL
);
CREATE INDEX guard_calls_scope ON guard_calls (scope, seq);
CREATE INDEX guard_calls_expires ON guard_calls (expires);
