//! Makes the README's pictures from a run of real omp with the scripted model. It needs Chromium and tmux:
//!
//! `cargo build && cargo run -p lemon-omp-tests --example pictures`

use lemon_omp_tests::{Browser, Step, Tmux, World, project};
use serde_json::json;

fn main() {
    let world = World::default().with("LEMON_OMP_MAX_SESSIONS", "6");
    world.sh("git clone -q . ~/src/shop");
    let command = |line: &str, intent: &str| Step::tool("bash", json!({"command": line, "i": intent}));
    let busy = |intent| vec![command("ls", "Looking around"), command("/bin/sleep 100", intent)];
    let written = |answer| vec![Step::write("NOTES.md", "Done.\n"), command("ls", "Checking"), Step::say(answer)];
    let tasks = [
        ("run", "--isolate", "Document the refund API", written("The refund API is documented.")),
        (
            "start",
            "--approval-mode=write",
            "Upgrade the payment library",
            vec![command("npm install stripe@latest && npm test", "Upgrading")],
        ),
        ("start", "--isolate", "Fix the rounding of tax in the cart", busy("Running the cart's tests")),
        ("start", "--isolate", "Speed up the product search", busy("Profiling the slow query")),
        ("start", "--isolate", "Translate the checkout into German", busy("Checking for missing keys")),
        ("start", "--isolate", "Remove the old feature flags", written("Removed the flags that nothing reads.")),
        ("start", "--isolate", "Retry failed webhooks", busy("Replaying yesterday's events")),
        ("start", "--queue", "Add an index on orders", Vec::new()),
    ];
    for (verb, flag, prompt, steps) in tasks {
        // An approval shows its whole folder, which should not be a temporary one. That command never runs.
        let cwd = if flag.contains("approval") { "/srv" } else { "~/src/shop" };
        world.cli(&[verb, flag, "--cwd", cwd, world.model.assign(prompt, steps)]).ok();
    }
    let folder = project().join("docs/pictures");
    let mut browser = Browser::visit(&world);
    browser.see("main", "idle (completed)").see("main", "Replaying").step(json!(["miss", "[aria-disabled]"]));
    browser.step(json!(["picture", folder.join("web.png"), true]));

    let tmux = Tmux::open(&world, "");
    tmux.run(&["resize-window", "-x", "100", "-y", "16"]);
    lemon_omp_tests::eventually("it is drawn anew", || {
        tmux.screen().lines().next().filter(|top| top.chars().count() == 100).map(drop)
    });
    let painted = tmux.run(&["capture-pane", "-p", "-e"]);
    let drawing = world.root().join("panel.svg");
    world.write(&drawing, anstyle_svg::Term::new().palette(anstyle_svg::WIN10_CONSOLE).render_svg(&painted));
    browser.step(json!(["open", format!("file://{}", drawing.display())])).step(json!(["look", 865, 310, "dark"]));
    browser.step(json!(["picture", folder.join("panel.png"), false]));
}
