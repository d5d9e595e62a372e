//! Long prompts, and `--attach`.

use crate::prelude::*;

/// One pixel.
const GIF: &[u8] = b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";

#[test]
fn the_longest_prompt_reaches_the_model_whole_over_the_network() {
    let mut world = World::default();
    let url = format!("ws://{}", world.listen());
    let token = world.token("far", &[]);
    let world = world.with("LEMON_OMP_URL", url).with("LEMON_OMP_TOKEN", token);
    // In JSON this is more than twice as long.
    let prompt = format!("Log:{}.END", "\"\n\x1b\\".repeat(((512 << 10) - 8) / 4));
    world.cli_with_input(&["run", "-"], prompt.as_bytes()).ok();
    assert!(world.model.last_call().mentions(&prompt));
    world.cli_with_input(&["run", "-"], (prompt + "!").as_bytes()).exits(2).says("the limit is 524288");

    world.write("shot.gif", GIF);
    world.cli(&["run", "--attach", "shot.gif", "Look"]).exits(2).says("only a daemon of your own");
}

#[test]
fn a_queued_and_isolated_task_gets_its_attachments_as_they_were() {
    let world = World::default().with("LEMON_OMP_MAX_SESSIONS", "1");
    let holder = world.start(&[], [Step::say("Holding.")]);
    world.wait(&holder);
    world.write("../notes.txt", "FIRST-NOTES");
    world.write("a \"shot\"", GIF);
    let queued =
        world.cli(&["start", "--queue", "--isolate", "--attach", "../notes.txt", "--attach", "a \"shot\"", "Look"]);
    world.sh("rm a*; echo LATER-NOTES > ../notes.txt");

    world.cli(&["send", &holder, "--attach", "../notes.txt", "Read"]).ok();
    world.wait(&holder);
    assert!(world.model.last_call().mentions("LATER-NOTES"));
    world.cli(&["close", &holder]).ok();
    world.until(queued.ok().stdout.trim(), |session| session.status.has_ended());
    let call = world.model.last_call();
    assert!(call.mentions("FIRST-NOTES"));
    assert!(call.body.to_string().contains("data:image/"));

    let images = world.state.join("images");
    let later = world.run(&[], [Step::bash(&format!("ls {}", images.display())), Step::say("Done.")]);
    assert_eq!(world.model.last_call().mentions(".gif"), later.sandbox != SandboxLevel::Full);
}

#[test]
fn an_attachment_attaches_nothing_that_it_names() {
    let world = World::default();
    world.write(".env", "THE-SECRET");
    world.write("notes", "THE-NOTES");
    world.write("build.log", "@.env\ncould not load @.env (@.env) @'a @.env' by a@b");
    world.cli(&["run", "--attach", "build.log", "Compare with @notes"]).ok();
    let call = world.model.last_call();
    assert!(call.mentions("THE-NOTES") && call.mentions("by a@b") && !call.mentions("THE-SECRET"));
}

#[test]
fn what_cannot_be_attached_is_refused_before_anything_starts() {
    let world = World::default();
    world.write("program", b"\x7fELF\0\0");
    for command in
        [&["run", "Hi"][..], &["start-many", "--task", "Hi"], &["resume", "abcd", "Hi"], &["send", "a", "Hi"]]
    {
        for (file, cause) in [("missing.log", "No such file"), ("program", "is not text"), (".git", "directory")] {
            world.cli(&[command, &["--attach", file]].concat()).exits(2).says(file).says(cause);
        }
    }
    assert!(!world.state.exists());
}
