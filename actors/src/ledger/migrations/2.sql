-- A worktree's place no longer follows from its repository.
UPDATE worktrees SET record = json_set(
    record, '$.path', (record ->> '$.origin.repository.common_dir') || '/lemon-omp-worktrees/' || id
) WHERE json_valid(record);

-- The index below cannot be built over a row that is not JSON.
UPDATE sessions SET worktree = NULL WHERE NOT json_valid(snapshot);

-- Finds the workers of a repository, which their folders no longer tell.
CREATE INDEX sessions_by_checkout ON sessions (snapshot ->> '$.worktree.repo', worktree) WHERE worktree IS NOT NULL;

-- A row is here from before a merge does anything until nothing of it is left to clear away.
CREATE TABLE landings (
    worktree TEXT PRIMARY KEY,
    record   TEXT NOT NULL
) STRICT;

-- Whether it made its history file, and did not reopen one. Null where an older version ran it.
ALTER TABLE sessions ADD COLUMN began_history INTEGER;

-- Rows of the other tables that could not be read. Only a person deletes them.
CREATE TABLE set_aside (
    at      INTEGER NOT NULL,
    source  TEXT NOT NULL,
    cause   TEXT NOT NULL,
    -- The row's columns, as a JSON object.
    content TEXT NOT NULL
) STRICT;
