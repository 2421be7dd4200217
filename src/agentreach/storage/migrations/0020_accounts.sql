-- Each user's own accounts. A user without a tenant has '' for one. `refresher` is the process that is refreshing.
CREATE TABLE accounts (
    tenant TEXT NOT NULL,
    user_id TEXT NOT NULL,
    credential TEXT NOT NULL,
    id TEXT NOT NULL,
    serial BIGINT NOT NULL,
    refresher TEXT NOT NULL,
    tokens BLOB NOT NULL,
    connected DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (user_id, tenant, credential)
);
CREATE INDEX accounts_connected ON accounts (credential, connected);

-- Connections that are under way, by the hash of the secret that their next step takes.
CREATE TABLE account_links (
    hash TEXT PRIMARY KEY,
    step TEXT NOT NULL,
    tenant TEXT NOT NULL,
    user_id TEXT NOT NULL,
    details BLOB NOT NULL,
    expires DOUBLE PRECISION NOT NULL
);
CREATE INDEX account_links_expires ON account_links (expires);

-- Paused work that goes on when an account is connected.
CREATE TABLE account_waits (
    tenant TEXT NOT NULL,
    user_id TEXT NOT NULL,
    credential TEXT NOT NULL,
    kind TEXT NOT NULL,
    id TEXT NOT NULL,
    expires DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (tenant, user_id, credential, kind, id)
);
CREATE INDEX account_waits_expires ON account_waits (expires);
