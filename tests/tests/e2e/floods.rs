//! More than any real omp sends.

use crate::prelude::*;

#[test]
fn a_gigabyte_line_deep_nesting_and_a_flood_on_stderr_are_skipped_under_a_memory_cap() {
    let world = World::default().with("LEMON_OMP_BIN", built("examples/stand-in"));
    world.sh(&format!("prlimit --data=100000000 '{}' list", built("lemon-omp").display()));
    assert!(world.read(format!("/proc/{}/limits", world.daemon().pid)).contains("100000000"));
    let session = world.json(&["run", "flood"]).ok().session();
    assert_eq!(session.result.as_deref(), Some("Done."));
}
