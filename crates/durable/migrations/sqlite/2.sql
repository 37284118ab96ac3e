-- Revision 2 of format 1. It only adds, so a worker that knows nothing of it goes on working.

ALTER TABLE durable_runs ADD COLUMN takeovers INTEGER NOT NULL DEFAULT 0;
ALTER TABLE durable_runs ADD COLUMN parked_by TEXT;
ALTER TABLE durable_runs ADD COLUMN on_request INTEGER NOT NULL DEFAULT 0;
CREATE INDEX durable_runs_parked ON durable_runs (queue, seq) WHERE status = 'parked';

-- Microseconds since 1970, by the sender's clock.
ALTER TABLE durable_messages ADD COLUMN sent INTEGER NOT NULL DEFAULT 0;
ALTER TABLE durable_messages ADD COLUMN secrets TEXT;

ALTER TABLE durable_data ADD COLUMN secrets TEXT;

ALTER TABLE durable_format ADD COLUMN revision INTEGER NOT NULL DEFAULT 1;
