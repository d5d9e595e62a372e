CREATE TABLE sessions (
    id             TEXT PRIMARY KEY,
    -- Null for the operator, here and below.
    owner          TEXT,
    started_at     INTEGER NOT NULL,
    ended_at       INTEGER,
    omp_session_id TEXT,
    worktree       TEXT,
    snapshot       TEXT NOT NULL
) STRICT;
CREATE INDEX sessions_by_start ON sessions (started_at, id);
CREATE INDEX sessions_by_end ON sessions (ended_at);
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
    id     TEXT PRIMARY KEY,
    owner  TEXT,
    record TEXT NOT NULL
) STRICT;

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
