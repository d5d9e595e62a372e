CREATE TABLE tasks (
    id           TEXT PRIMARY KEY,
    -- Where it is. This is what is kept in memory.
    record       TEXT NOT NULL,
    -- What it was asked, and how its session starts.
    brief        TEXT NOT NULL,
    check_output TEXT,
    -- The last of its turns that has reached the queue. It is written together with that place in the queue.
    queued_turn  INTEGER NOT NULL DEFAULT 0,
    is_over      INTEGER NOT NULL
) STRICT;

-- The providers for which the queue is paused. The empty name stands for all.
CREATE TABLE pauses (
    provider TEXT PRIMARY KEY,
    since    INTEGER NOT NULL
) STRICT;

-- The branches that were pushed for tasks.
CREATE TABLE publications (
    task    TEXT NOT NULL,
    remote  TEXT NOT NULL,
    branch  TEXT NOT NULL,
    pushed  TEXT,
    pending TEXT,
    source  TEXT,
    UNIQUE (task, remote, branch)
) STRICT;
