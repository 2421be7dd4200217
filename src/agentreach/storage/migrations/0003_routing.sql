-- The program's owner is the agent ''.
CREATE TABLE lessons (
    serial SERIAL,
    agent TEXT NOT NULL,
    digest TEXT NOT NULL,
    tool TEXT NOT NULL,
    taught BIGINT NOT NULL,
    lesson BLOB NOT NULL,
    UNIQUE (agent, digest, tool)
);
CREATE INDEX lessons_tool ON lessons (agent, tool);

CREATE TABLE tool_usage (
    agent TEXT NOT NULL,
    tool TEXT NOT NULL,
    calls BIGINT NOT NULL,
    expires DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (agent, tool)
);
CREATE INDEX tool_usage_expires ON tool_usage (expires);

CREATE TABLE model_outputs (key TEXT PRIMARY KEY, value BLOB NOT NULL, expires DOUBLE PRECISION NOT NULL);
CREATE INDEX model_outputs_expires ON model_outputs (expires);
