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
