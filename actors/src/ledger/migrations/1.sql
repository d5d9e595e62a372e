CREATE TABLE sessions (
    id             TEXT PRIMARY KEY,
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
