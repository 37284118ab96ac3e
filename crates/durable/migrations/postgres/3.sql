-- Revision 3 of format 1: what it takes to operate runs. It only adds, and widens one index.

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

-- An entry has its owner's place in the order of runs, so that its index gives them in that order. The trigger also serves
-- workers of earlier revisions, and the new index does all that the old one did.
ALTER TABLE durable_data ADD COLUMN began BIGINT;
ALTER TABLE durable_data ADD COLUMN seq BIGINT;
DROP INDEX durable_data_search;
UPDATE durable_data SET (began, seq) = (SELECT began, seq FROM durable_runs WHERE id = durable_data.owner);
CREATE INDEX durable_data_search ON durable_data (name, substr(value, 1, 200), began, seq);
CREATE INDEX durable_runs_side ON durable_runs (began, seq) WHERE owner <> id;
CREATE OR REPLACE FUNCTION durable_data_order() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    SELECT began, seq INTO NEW.began, NEW.seq FROM durable_runs WHERE id = NEW.owner;
    RETURN NEW;
END $$;
CREATE TRIGGER durable_data_order BEFORE INSERT ON durable_data FOR EACH ROW WHEN (NEW.seq IS NULL)
    EXECUTE FUNCTION durable_data_order();

ALTER TABLE durable_outbox ADD COLUMN queued BIGINT;
ALTER TABLE durable_outbox ADD COLUMN failures BIGINT NOT NULL DEFAULT 0;
ALTER TABLE durable_outbox ADD COLUMN error TEXT;

-- The key of a signal lasts as long as its run.
ALTER TABLE durable_keys ADD COLUMN run BIGINT;
CREATE INDEX durable_keys_run ON durable_keys (run) WHERE run IS NOT NULL;
