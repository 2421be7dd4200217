-- The column is not named `user`, which PostgreSQL reserves.
ALTER TABLE sessions ADD COLUMN user_id TEXT;
ALTER TABLE sessions ADD COLUMN tenant TEXT;
ALTER TABLE audit ADD COLUMN user_id TEXT;
ALTER TABLE audit ADD COLUMN tenant TEXT;
CREATE INDEX tokens_scope ON tokens (scope);
