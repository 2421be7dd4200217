-- Events for the webhook. One that was delivered stays, with no `due`, so that a repeat of it is not sent.
CREATE TABLE outbox (
    seq SERIAL,
    id TEXT NOT NULL UNIQUE,
    body BLOB NOT NULL,
    failures BIGINT NOT NULL,
    due DOUBLE PRECISION,
    expires DOUBLE PRECISION NOT NULL
);
CREATE INDEX outbox_due ON outbox (due) WHERE due IS NOT NULL;
CREATE INDEX outbox_expires ON outbox (expires);
