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
