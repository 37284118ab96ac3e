-- Format 1. Times are milliseconds since 1970, by the database's clock.

CREATE TABLE durable_runs (
    seq       BIGINT GENERATED ALWAYS AS IDENTITY UNIQUE,
    id        BIGINT PRIMARY KEY,
    flow      TEXT NOT NULL,
    queue     TEXT NOT NULL,
    key       TEXT,
    input     TEXT NOT NULL,
    origin    TEXT NOT NULL,
    parent    BIGINT,
    owner     BIGINT NOT NULL,
    status    TEXT NOT NULL DEFAULT 'queued',
    result    TEXT,
    cancelled BIGINT NOT NULL DEFAULT 0,
    mail      BIGINT NOT NULL DEFAULT 0,
    epoch     BIGINT NOT NULL DEFAULT 0,
    writes    BIGINT NOT NULL DEFAULT 0,
    due       BIGINT,
    ended     BIGINT,
    UNIQUE (flow, key)
) WITH (fillfactor = 80);
CREATE INDEX durable_runs_due ON durable_runs (queue, due, seq) WHERE due IS NOT NULL;
CREATE INDEX durable_runs_ended ON durable_runs (ended) WHERE ended IS NOT NULL;
CREATE INDEX durable_runs_parent ON durable_runs (parent) WHERE parent IS NOT NULL;
CREATE INDEX durable_runs_owner ON durable_runs (owner);

CREATE TABLE durable_steps (
    run     BIGINT NOT NULL,
    step    BIGINT NOT NULL,
    request TEXT,
    answer  TEXT,
    events  TEXT NOT NULL,
    PRIMARY KEY (run, step)
);

CREATE TABLE durable_messages (
    run     BIGINT NOT NULL,
    number  BIGINT NOT NULL,
    topic   TEXT NOT NULL,
    payload TEXT NOT NULL,
    PRIMARY KEY (run, number)
);

CREATE TABLE durable_data (
    owner BIGINT NOT NULL,
    name  TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (owner, name)
);
CREATE INDEX durable_data_search ON durable_data (name, substr(value, 1, 200));

CREATE TABLE durable_outbox (
    seq     BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id      TEXT NOT NULL UNIQUE,
    run     BIGINT NOT NULL,
    name    TEXT NOT NULL,
    payload TEXT NOT NULL,
    due     BIGINT NOT NULL
);
CREATE INDEX durable_outbox_due ON durable_outbox (due, seq);

CREATE TABLE durable_keys (
    key         TEXT PRIMARY KEY,
    fingerprint TEXT NOT NULL,
    token       BIGINT NOT NULL,
    response    TEXT,
    due         BIGINT NOT NULL
);
CREATE INDEX durable_keys_due ON durable_keys (due);
