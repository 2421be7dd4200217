CREATE INDEX results_expires ON results (expires) WHERE data IS NOT NULL;

-- When the last of the deleted results would have expired. A session's numbering lasts at least that long.
ALTER TABLE result_tallies ADD COLUMN expires DOUBLE PRECISION NOT NULL DEFAULT 0;

-- The numbers of some of a long session's results, so that finding a result by its number counts from the nearest.
CREATE TABLE result_marks (seq BIGINT PRIMARY KEY, scope TEXT NOT NULL, tool TEXT NOT NULL, number BIGINT NOT NULL);
CREATE INDEX result_marks_number ON result_marks (scope, tool, number);

-- Whose limit a held call counts against, and its bytes. The program's owner is the agent ''.
ALTER TABLE approvals ADD COLUMN agent TEXT;
ALTER TABLE approvals ADD COLUMN size BIGINT;
CREATE INDEX approvals_undecided ON approvals (agent, deadline, size) WHERE state IN ('pending', 'expired');
