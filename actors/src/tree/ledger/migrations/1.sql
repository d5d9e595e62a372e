CREATE TABLE sessions (
    id             TEXT PRIMARY KEY,
    -- Null for the operator, here and below.
    owner          TEXT,
    started_at     INTEGER NOT NULL,
    ended_at       INTEGER,
    omp_session_id TEXT,
    worktree       TEXT,
    snapshot       TEXT NOT NULL,
    expired        INTEGER NOT NULL DEFAULT FALSE
) STRICT;
CREATE INDEX sessions_by_start ON sessions (started_at, id);
CREATE INDEX sessions_by_end ON sessions (ended_at, expired);
CREATE INDEX sessions_by_omp_id ON sessions (omp_session_id);
CREATE INDEX sessions_by_worktree ON sessions (worktree) WHERE worktree IS NOT NULL;

CREATE TABLE log (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    seq     INTEGER NOT NULL,
    at      INTEGER NOT NULL,
    entry   TEXT NOT NULL,
    PRIMARY KEY (session, seq)
) STRICT;

CREATE TABLE worktrees (
    id     TEXT PRIMARY KEY,
    record TEXT NOT NULL,
    -- What the set-up command made.
    setup  BLOB
) STRICT;

CREATE TABLE approvals (
    id      TEXT PRIMARY KEY,
    session TEXT NOT NULL,
    owner   TEXT,
    record  TEXT NOT NULL
) STRICT;
CREATE INDEX approvals_by_session ON approvals (session);

CREATE TABLE grants (
    id     TEXT PRIMARY KEY,
    -- The digest of the tool, its folder and its arguments.
    action TEXT NOT NULL,
    reach  TEXT NOT NULL,
    -- The session's id or the owner's key; empty for the operator and for everyone.
    holder TEXT NOT NULL,
    record TEXT NOT NULL,
    UNIQUE (action, reach, holder)
) STRICT;

CREATE TABLE tokens (
    name   TEXT PRIMARY KEY,
    digest TEXT NOT NULL UNIQUE,
    record TEXT NOT NULL
) STRICT;

CREATE TABLE idempotency (
    owner   TEXT NOT NULL,
    key     TEXT NOT NULL,
    -- The digest of the method and its parameters.
    request TEXT NOT NULL,
    -- Names the supervisor and the call that took the key.
    claim   TEXT NOT NULL,
    at      INTEGER NOT NULL,
    answer  TEXT,
    PRIMARY KEY (owner, key)
) STRICT;
CREATE INDEX idempotency_by_age ON idempotency (at);

-- A row is here until its task is claimed, which is before anything of it runs.
CREATE TABLE queue (
    session TEXT PRIMARY KEY REFERENCES sessions,
    plan    TEXT NOT NULL
) STRICT;

-- Cost is in billionths of a dollar.
CREATE TABLE calls (
    session     TEXT NOT NULL,
    number      INTEGER NOT NULL,
    at          INTEGER NOT NULL,
    owner       TEXT,
    repo        TEXT NOT NULL,
    agent       TEXT,
    model       TEXT NOT NULL,
    input       INTEGER NOT NULL,
    output      INTEGER NOT NULL,
    cache_read  INTEGER NOT NULL,
    cache_write INTEGER NOT NULL,
    tokens      INTEGER NOT NULL,
    unpriced    INTEGER NOT NULL,
    cost        INTEGER NOT NULL,
    PRIMARY KEY (session, number)
) STRICT, WITHOUT ROWID;
CREATE INDEX calls_by_time ON calls (at);

-- The sums of the calls, for each hour. They are quick to read, and never expire.
CREATE TABLE totals (
    at          INTEGER NOT NULL,
    session     TEXT NOT NULL,
    model       TEXT NOT NULL,
    owner       TEXT,
    repo        TEXT NOT NULL,
    calls       INTEGER NOT NULL,
    input       INTEGER NOT NULL,
    output      INTEGER NOT NULL,
    cache_read  INTEGER NOT NULL,
    cache_write INTEGER NOT NULL,
    tokens      INTEGER NOT NULL,
    unpriced    INTEGER NOT NULL,
    cost        INTEGER NOT NULL,
    PRIMARY KEY (at, session, model)
) STRICT, WITHOUT ROWID;

CREATE TRIGGER add_to_totals AFTER INSERT ON calls BEGIN
    INSERT INTO totals VALUES (
        new.at - new.at % 3600000, new.session, new.model, new.owner, new.repo,
        1, new.input, new.output, new.cache_read, new.cache_write, new.tokens, new.unpriced, new.cost
    ) ON CONFLICT DO UPDATE SET
        calls = calls + 1, input = input + new.input, output = output + new.output,
        cache_read = cache_read + new.cache_read, cache_write = cache_write + new.cache_write,
        tokens = tokens + new.tokens, unpriced = unpriced + new.unpriced, cost = cost + new.cost;
END;

-- The last good text of the state folder's init file, and the trusted text of each project's.
CREATE TABLE scripts (
    path TEXT PRIMARY KEY,
    text TEXT NOT NULL
) STRICT;
