-- The column is not named `user`, which PostgreSQL reserves.
ALTER TABLE sessions ADD COLUMN user_id TEXT;
ALTER TABLE sessions ADD COLUMN tenant TEXT;
ALTER TABLE audit ADD COLUMN user_id TEXT;
ALTER TABLE audit ADD COLUMN tenant TEXT;
CREATE INDEX tokens_scope ON tokens (scope);

-- Whose a row is, so that it can be erased with its session or its user.
ALTER TABLE lessons ADD COLUMN scope TEXT;
ALTER TABLE approvals ADD COLUMN scope TEXT;
ALTER TABLE plans ADD COLUMN scope TEXT;
CREATE INDEX lessons_scope ON lessons (scope);
CREATE INDEX approvals_scope ON approvals (scope);
CREATE INDEX plans_scope ON plans (scope);

-- Sessions that have just been erased, so that every process drops what it has of them in memory.
CREATE TABLE erasures (id TEXT PRIMARY KEY, scopes BLOB NOT NULL, expires DOUBLE PRECISION NOT NULL);
