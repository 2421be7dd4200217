-- Each tenant gets totals of its own. The tenant '' is all calls together.
ALTER TABLE audit_batch ADD COLUMN tenant TEXT NOT NULL DEFAULT '';

CREATE TABLE tenant_totals (
    kind TEXT NOT NULL,
    period BIGINT NOT NULL,
    name TEXT NOT NULL,
    bucket BIGINT NOT NULL,
    calls BIGINT NOT NULL,
    ok BIGINT NOT NULL,
    failed BIGINT NOT NULL,
    wrong_tool BIGINT NOT NULL,
    wrong_arguments BIGINT NOT NULL,
    saved BIGINT NOT NULL,
    ran BIGINT NOT NULL,
    buckets BIGINT NOT NULL,
    tenant TEXT NOT NULL,
    PRIMARY KEY (tenant, kind, period, name, bucket)
);
INSERT INTO tenant_totals SELECT *, '' FROM call_totals;
DROP TABLE call_totals;
ALTER TABLE tenant_totals RENAME TO call_totals;
CREATE INDEX call_totals_period ON call_totals (kind, period);
