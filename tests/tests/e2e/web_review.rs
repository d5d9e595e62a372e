//! A morning on the web page: from the night's board to landed work.

use crate::prelude::*;

const ANSWER: &str = "## Done\n\n| file | lines |\n|---|--:|\n| `guard.sql` | 2 |\n\n```\na    b\n```\n\n![x](https://example.com/x.png) <b>raw</b>";
const COMMENT: &str = "Say why";
const GIF: &str = "R0lGODlhAQABAIAAAAAAAP///ywAAAAAAQABAAACAkQBADs=";

/// `guard` is ready, and repairs what a comment makes it break. `notes` is ready too.
fn night(world: &World) {
    world.write("guard.sql", "-- drop guard\nselect price from orders;\n");
    world.sh("git add . && git commit -qm Guard");
    world.set_project("check = 'echo checking; ! grep -r BROKEN guard.sql'\n");
    let edit = "echo 'select total from orders;' > guard.sql; echo '<p>hi</p>' > 'ü x.html'; seq 3000";
    let guard = world.model.assign("Total the orders", [Step::bash(edit), Step::say(ANSWER)]);
    let notes = world.model.assign("Write notes", [Step::write("notes.md", "Notes\n"), Step::say("Written.")]);
    for (name, prompt) in [("guard", guard), ("notes", notes)] {
        world.cli(&["add", "--name", name, prompt]).ok();
    }
    world.settle(&["guard", "notes"]);
}

fn comment() -> String {
    let mend = Step::bash("sed -i 's/BROKEN/for tax/' guard.sql");
    let steps = [Step::bash("echo '-- BROKEN' >> guard.sql"), Step::say("Said."), mend, Step::say("Mended.")];
    format!("{COMMENT} {}", script(steps))
}

fn assert_landed(world: &World) {
    assert_eq!(world.read("guard.sql"), "select total from orders;\n-- for tax\n");
    assert_eq!(world.read("notes.md"), "Notes\n");
    let quoted = format!("guard.sql, line 1:\n> select total from orders;\n{COMMENT}");
    assert!(world.model.calls().iter().any(|call| call.mentions(&quoted)));
}

#[test]
#[ignore = "needs Chromium"]
fn by_mouse_a_night_is_read_commented_on_repaired_and_landed() {
    let world = World::default();
    night(&world);
    let closed = Site::saying("closed");
    let curl = Step::bash(&format!("curl -sS --noproxy '' {}", closed.url()));
    world.cli(&["add", "--name", "idle", world.model.assign("Fetch it", [curl, Step::say("I could not.")])]).ok();
    let mut browser = Browser::visit(&world);
    browser.see("[aria-label='Needs you']", "idle").see(".entry[data-unread]:has-text('guard')", "check passed");
    browser
        .see(".entry:has-text('guard')", "2 files +2 −2")
        .see(".entry", "Done: x <b>raw</b>")
        .audit("board")
        .click("a:has-text('idle')");
    browser.see("#refused", &format!("127.0.0.1:{}", closed.port)).see("#facts", "full").audit("refused");

    browser.click("text=Next to review").see("h1", "guard").see("#prompt", "Total the orders");
    browser.see(".markdown td.right", "2").see(".markdown", "<b>raw</b>");
    browser
        .has("[document.querySelector('.markdown pre').textContent, document.images.length]", json!(["a    b\n", 1]));
    browser.miss(".tool pre").click(".tool summary").see(".tool pre", "1499\n1500\n1501");
    browser.click("#check summary").see("#check", "checking").see(".index", "ü x.html");
    browser
        .see(".removed", "-- drop guard")
        .see(".added .keyword", "select")
        .see(".file:has-text('ü x.html') .name", "p");
    browser.step(json!(["clickNumber", ".added:has-text('select total')"])).fill(".comment textarea", &comment());
    browser
        .step(json!(["reload"]))
        .see(".comment", "Remove")
        .see("#reply", "1 comment goes with this reply")
        .audit("task");
    browser.evaluate(&format!(
        "const data = new DataTransfer();
         data.items.add(new File([Uint8Array.fromBase64('{GIF}')], 'shot.gif', {{type: 'image/gif'}}));
         message.dispatchEvent(new ClipboardEvent('paste', {{clipboardData: data, bubbles: true}}))"
    ));
    browser.see(".chips", "shot.gif").click("#send").miss(".comment").miss(".chips li");
    browser
        .see("#transcript", "Mended.")
        .see(".added", "-- for tax")
        .see("#facts", "1 of 2")
        .see("#actions", "Land on");
    assert!(world.model.last_call().body.to_string().contains("data:image/"));

    world.sh("git init -q --bare ../origin.git; git remote add origin ../origin.git; git push -q origin HEAD");
    browser.click("text=Publish…").click("[name=push_only]").audit("publish").click("button:text-is('Publish')");
    browser.see("#receipt", "pushed lemon/guard to origin");

    world.write_script(".git/hooks/pre-commit", "until test -e $OMP_SHARED/go; do /bin/sleep 0.1; done");
    browser.click("nav >> text=Board").see(".entry:not([data-unread])", "guard").click("text=Select all");
    browser.click("text=Land 2 selected").see("[aria-label='Merge queue']", "notes").audit("landing");
    world.write(world.shared.join("go"), "");
    browser.see("[aria-label=Done] .entry:has-text('guard')", "landed").see("[aria-label=Done]", "notes").audit("done");
    assert_landed(&world);

    browser
        .click("a:has-text('idle')")
        .click("text=Retry…")
        .click("button:text-is('Retry')")
        .see("#receipt", "trying idle again");
    browser.click("text=Drop…").click("text=Drop it").see("#heading", "dropped");
    browser.go("/omp/tasks/guard").see("#diff", "it has landed").audit("landed");
    browser.fill("#message", "One more thing").click("text=Add task").see("#receipt", "added “One more thing");
    browser.see("#prompt", "has landed as the commit");
}

#[test]
#[ignore = "needs Chromium"]
fn by_keyboard_alone_a_night_is_commented_on_repaired_and_landed() {
    let world = World::default();
    night(&world);
    let mut browser = Browser::visit(&world);
    browser.press_on(".entry a:has-text('guard')", "Enter").see(".added", "select total");
    browser.press_on(".lines", "ArrowDown").press("ArrowDown").press("ArrowDown").press("Enter");
    browser.step(json!(["type", comment()])).press("Escape").press_on("#message", "Control+Enter");
    browser.see(".added", "-- for tax").see("#facts", "1 of 2").press_on("button:has-text('Land on')", "Enter");
    browser.see("#heading", "landed").has("document.activeElement.id", json!("actions"));
    browser.press_on("#next", "Enter").see("h1", "notes").press_on("nav a", "Enter");
    browser
        .press_on("input[name=task]", "Space")
        .press("Enter")
        .has("document.querySelector('[aria-busy]')", json!(null));
    browser.press_on("#land .primary", "Enter");
    browser.see("[aria-label=Done]", "notes");
    assert_landed(&world);
}

#[test]
#[ignore = "needs Firefox"]
fn firefox_comments_and_lands() {
    let world = World::default().with_stand_in();
    world.add_tasks([world.shell_task("fox", "echo \"told: $TOLD\" > told.txt")]);
    let mut browser = Browser::launch(&world, "firefox-esr");
    browser.log_in(&world).see("[aria-label='To review']", "fox").audit("firefox-board").click(".entry a");
    browser.step(json!(["clickNumber", ".added"])).fill(".comment textarea", COMMENT).audit("firefox-task");
    browser.click("text=Land on").see("#receipt", "Nothing landed").click("text=Dismiss");
    browser.click("#send").see(".added", COMMENT);
    browser.click("text=Land on").see("#heading", "landed");
    assert!(world.read("told.txt").contains(COMMENT));
}

#[test]
fn only_the_work_that_was_shown_lands_or_is_published() {
    let world = World::default().with_stand_in();
    world.add_tasks([world.shell_task("edit", "echo \"told: $TOLD\" > file")]);
    let shown = world.settles_as("edit", TaskState::Ready, "");
    world.cli(&["send", "edit", "Something unseen"]).ok();
    let later =
        world.until_tasks(&["edit"], |task| task.state == TaskState::Ready && task.work != shown.work).remove(0);
    let visitor = Visitor::log_in(&world);
    let land =
        |task: &Task| visitor.submit("land", &[("task", &format!("{} {}", task.id, task.work.as_ref().unwrap()))]);
    assert!(land(&shown).body.contains("has changed since it was reviewed"));
    let published = visitor.submit("publish", &[("id", "edit"), ("work", shown.work.as_ref().unwrap())]);
    assert!(published.body.contains("has changed since it was reviewed"));
    assert_eq!(world.task("edit").state, TaskState::Ready);
    assert_eq!(land(&later).status, 200);
    world.settles_as("edit", TaskState::Landed, "");
}
