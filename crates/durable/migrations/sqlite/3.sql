-- Revision 3 of format 1: what it takes to operate runs. It only adds, and widens one index.

ALTER TABLE durable_runs ADD COLUMN began INTEGER NOT NULL DEFAULT 0;
ALTER TABLE durable_runs ADD COLUMN moved INTEGER;
ALTER TABLE durable_runs ADD COLUMN restarted INTEGER;
ALTER TABLE durable_runs ADD COLUMN deadline INTEGER;
ALTER TABLE durable_runs ADD COLUMN limit_key TEXT;
ALTER TABLE durable_runs ADD COLUMN limit_runs INTEGER;
ALTER TABLE durable_runs ADD COLUMN limit_firm INTEGER NOT NULL DEFAULT 0;
ALTER TABLE durable_runs ADD COLUMN admitted INTEGER NOT NULL DEFAULT 0;

-- Earlier revisions have the time only in a run's origin, and their workers do not set the column.
UPDATE durable_runs
SET began = coalesce((origin ->> '$.started.secs_since_epoch') * 1000 + (origin ->> '$.started.nanos_since_epoch') / 1000000, 0)
WHERE json_valid(origin);
CREATE TRIGGER durable_runs_begin AFTER INSERT ON durable_runs WHEN NEW.began = 0 BEGIN
    UPDATE durable_runs SET began = NEW.due WHERE seq = NEW.seq;
END;

CREATE INDEX durable_runs_began ON durable_runs (began, seq);
CREATE INDEX durable_runs_status ON durable_runs (status, began, seq);
CREATE INDEX durable_runs_flow ON durable_runs (flow, began, seq);
CREATE INDEX durable_runs_flow_status ON durable_runs (flow, status, began, seq);
CREATE INDEX durable_runs_deadline ON durable_runs (deadline)
    WHERE deadline IS NOT NULL AND ended IS NULL AND cancelled = 0;
CREATE INDEX durable_runs_limit ON durable_runs (limit_key, admitted, seq) WHERE limit_key IS NOT NULL AND ended IS NULL;

-- An entry has its owner's place in the order of runs, so that its index gives them in that order. The trigger also serves
-- workers of earlier revisions, and the new index does all that the old one did.
ALTER TABLE durable_data ADD COLUMN began INTEGER;
ALTER TABLE durable_data ADD COLUMN seq INTEGER;
DROP INDEX durable_data_search;
UPDATE durable_data SET (began, seq) = (SELECT began, seq FROM durable_runs WHERE id = durable_data.owner);
CREATE INDEX durable_data_search ON durable_data (name, substr(value, 1, 200), began, seq);
CREATE INDEX durable_runs_side ON durable_runs (began, seq) WHERE owner <> id;
CREATE TRIGGER durable_data_order AFTER INSERT ON durable_data WHEN NEW.seq IS NULL BEGIN
    UPDATE durable_data SET (began, seq) = (SELECT began, seq FROM durable_runs WHERE id = NEW.owner) WHERE rowid = NEW.rowid;
END;

ALTER TABLE durable_outbox ADD COLUMN queued INTEGER;
ALTER TABLE durable_outbox ADD COLUMN failures INTEGER NOT NULL DEFAULT 0;
ALTER TABLE durable_outbox ADD COLUMN error TEXT;

-- The key of a signal lasts as long as its run.
ALTER TABLE durable_keys ADD COLUMN run INTEGER;
CREATE INDEX durable_keys_run ON durable_keys (run) WHERE run IS NOT NULL;
