-- Format 1. Times are milliseconds since 1970, by the database's clock.

CREATE TABLE durable_runs (
    seq       INTEGER PRIMARY KEY AUTOINCREMENT,
    id        INTEGER NOT NULL UNIQUE,
    flow      TEXT NOT NULL,
    queue     TEXT NOT NULL,
    key       TEXT,
    input     TEXT NOT NULL,
    origin    TEXT NOT NULL,
    parent    INTEGER,
    owner     INTEGER NOT NULL,
    status    TEXT NOT NULL DEFAULT 'queued',
    result    TEXT,
    cancelled INTEGER NOT NULL DEFAULT 0,
    mail      INTEGER NOT NULL DEFAULT 0,
    epoch     INTEGER NOT NULL DEFAULT 0,
    writes    INTEGER NOT NULL DEFAULT 0,
    due       INTEGER,
    ended     INTEGER,
    UNIQUE (flow, key)
) STRICT;
CREATE INDEX durable_runs_due ON durable_runs (queue, due, seq) WHERE due IS NOT NULL;
CREATE INDEX durable_runs_ended ON durable_runs (ended) WHERE ended IS NOT NULL;
CREATE INDEX durable_runs_parent ON durable_runs (parent) WHERE parent IS NOT NULL;
CREATE INDEX durable_runs_owner ON durable_runs (owner);

CREATE TABLE durable_steps (
    run     INTEGER NOT NULL,
    step    INTEGER NOT NULL,
    request TEXT,
    answer  TEXT,
    events  TEXT NOT NULL,
    PRIMARY KEY (run, step)
) STRICT;

CREATE TABLE durable_messages (
    run     INTEGER NOT NULL,
    number  INTEGER NOT NULL,
    topic   TEXT NOT NULL,
    payload TEXT NOT NULL,
    PRIMARY KEY (run, number)
) STRICT;

CREATE TABLE durable_data (
    owner INTEGER NOT NULL,
    name  TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (owner, name)
) STRICT;
CREATE INDEX durable_data_search ON durable_data (name, substr(value, 1, 200));

CREATE TABLE durable_outbox (
    seq     INTEGER PRIMARY KEY AUTOINCREMENT,
    id      TEXT NOT NULL UNIQUE,
    run     INTEGER NOT NULL,
    name    TEXT NOT NULL,
    payload TEXT NOT NULL,
    due     INTEGER NOT NULL
) STRICT;
CREATE INDEX durable_outbox_due ON durable_outbox (due, seq);

CREATE TABLE durable_keys (
    key         TEXT PRIMARY KEY,
    fingerprint TEXT NOT NULL,
    token       INTEGER NOT NULL,
    response    TEXT,
    due         INTEGER NOT NULL
) STRICT;
CREATE INDEX durable_keys_due ON durable_keys (due);
