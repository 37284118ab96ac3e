-- Revision 3 of format 1: what it takes to operate runs. It only adds.

ALTER TABLE durable_runs ADD COLUMN began BIGINT NOT NULL DEFAULT 0;
ALTER TABLE durable_runs ADD COLUMN moved BIGINT;
ALTER TABLE durable_runs ADD COLUMN restarted BIGINT;
ALTER TABLE durable_runs ADD COLUMN deadline BIGINT;
ALTER TABLE durable_runs ADD COLUMN limit_key TEXT;
ALTER TABLE durable_runs ADD COLUMN limit_runs BIGINT;
ALTER TABLE durable_runs ADD COLUMN limit_firm BIGINT NOT NULL DEFAULT 0;
ALTER TABLE durable_runs ADD COLUMN admitted BIGINT NOT NULL DEFAULT 0;

-- Earlier revisions have the time only in a run's origin, and their workers do not set the column.
UPDATE durable_runs SET began = coalesce(substring(origin FROM '"secs_since_epoch":([0-9]+)')::bigint * 1000
    + substring(origin FROM '"nanos_since_epoch":([0-9]+)')::bigint / 1000000, 0);
ALTER TABLE durable_runs ALTER COLUMN began SET DEFAULT (extract(epoch FROM statement_timestamp()) * 1000)::bigint;

CREATE INDEX durable_runs_began ON durable_runs (began, seq);
CREATE INDEX durable_runs_status ON durable_runs (status, began, seq);
CREATE INDEX durable_runs_flow ON durable_runs (flow, began, seq);
CREATE INDEX durable_runs_flow_status ON durable_runs (flow, status, began, seq);
CREATE INDEX durable_runs_deadline ON durable_runs (deadline)
    WHERE deadline IS NOT NULL AND ended IS NULL AND cancelled = 0;
CREATE INDEX durable_runs_limit ON durable_runs (limit_key, admitted, seq) WHERE limit_key IS NOT NULL AND ended IS NULL;

ALTER TABLE durable_outbox ADD COLUMN queued BIGINT;
ALTER TABLE durable_outbox ADD COLUMN failures BIGINT NOT NULL DEFAULT 0;
ALTER TABLE durable_outbox ADD COLUMN error TEXT;

-- The key of a signal lasts as long as its run.
ALTER TABLE durable_keys ADD COLUMN run BIGINT;
CREATE INDEX durable_keys_run ON durable_keys (run) WHERE run IS NOT NULL;
