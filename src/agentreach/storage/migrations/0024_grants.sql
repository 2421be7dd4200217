-- One version of all the grants that admins have given to an agent.
CREATE TABLE grants (
    agent TEXT NOT NULL,
    version BIGINT NOT NULL,
    author TEXT NOT NULL,
    created DOUBLE PRECISION NOT NULL,
    grants BLOB NOT NULL,
    PRIMARY KEY (agent, version)
);
