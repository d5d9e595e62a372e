//! The text behind `?`.

use lemon_omp_present::format::{BOLD, paint};

const SECTIONS: [(&str, &str); 5] = [
    (
        "Review",
        "\
Enter      open the selected task, or go back to the board
g          go to the next one to review
D          show its diff
s  f  R    reply or steer, queue a follow-up, or redirect
L  P       land it, or publish it
T  C       retry it, or only run its check again
c  x  X    cancel its turn, close or drop it, or discard its work",
    ),
    (
        "What waits for you",
        "\
[ ]        select a pending approval
a  n       approve it once, or deny it
A          answer the model's question",
    ),
    (
        "The board",
        "\
↑ ↓ j k    select, or scroll; also PgUp, PgDn, Home and End
Tab        go to the next lane
/  F       search, or keep to one repository
Space  *   mark a ready task, or all of them; L lands the marked ones
N  +       start a session, or add a task
d          find stored sessions; there, Enter resumes and C continues",
    ),
    (
        "A task",
        "\
1-4  Tab   show its conversation, check, diff or details
← → h l    select a tool call, or go to a file of the diff
o  O       open or fold that one, or all
i          comment on a line of the diff; s sends all the comments
M          merge the diff at once, with no check
m          choose a model and a thinking level
{ }  v     select a subagent, and read the end of its transcript",
    ),
    (
        "Anywhere",
        "\
r          refresh
Esc  q     go back, or close the panel; the workers go on",
    ),
];

pub fn text() -> String {
    SECTIONS.map(|(heading, keys)| format!("{}\n{keys}", paint(BOLD, heading))).join("\n\n")
}
