//! What a Lisp hook adds to a tool call, and a flood of chunks to an editor.

use std::time::Instant;

use lemon_omp_tests::{Editor, Step, World, built};
use serde_json::json;

use crate::operations::socket;
use crate::{median, report};

pub fn hook() {
    let policy = r#"(advise! 'execute-tool 'before 'policy
                      (lambda (name arguments) (when (equal? (ref arguments 'path) "secret") (error "No."))))"#;
    let worlds = [World::default(), World::default().with_init(policy)];
    let mut callers = worlds.each_ref().map(|world| {
        let (id, mut call) = (world.start(&[], [Step::say("Hello.")]), socket(world));
        world.wait(&id);
        move |path: &str| call("omp.sessions.callTool", json!({"id": id, "name": "read", "arguments": {"path": path}}))
    });
    assert!(callers[1]("secret").contains("No."));
    let time = |call: &mut dyn FnMut(&str) -> String| {
        let began = Instant::now();
        call("README.md");
        began.elapsed().as_secs_f64() * 1e3
    };
    let rounds: Vec<_> = (0..1000).map(|_| callers.each_mut().map(|call| time(call))).collect();
    let [plain, hooked] = [0, 1].map(|who| median(rounds.iter().map(|round| round[who])));
    let added = hooked - plain;
    report(
        "what an `execute-tool` hook adds",
        format!("{added:.2} ms"),
        format!("the call takes {plain:.2} ms"),
        "under 1 ms",
        added < 1.0,
    );
}

pub fn chunks() {
    const CHUNKS: usize = 100_000;
    let world = World::default().with("LEMON_OMP_BIN", built("examples/stand-in"));
    let (mut editor, began) = (Editor::open(&world, &[]), Instant::now());
    editor.prompt(&format!("chunks {CHUNKS}"));
    let took = began.elapsed().as_secs_f64() * 1e3;
    let is_whole =
        editor.text("agent_message_chunk") == (0..CHUNKS).map(|number| format!("w{number} ")).collect::<String>();
    let beside = format!("in {} messages", editor.of_kind("agent_message_chunk").len());
    report("100,000 chunks to an editor", format!("{took:.0} ms"), beside, "all, in order", is_whole);
}
