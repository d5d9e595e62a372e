//! Makes the README's pictures from a run of real omp with the scripted model. It needs Chromium and tmux:
//!
//! `cargo build && cargo run -p lemon-omp-tests --example pictures`

use lemon_omp_protocol::api::TaskState;
use lemon_omp_tests::{Browser, Step, Tmux, World, eventually, project};
use serde_json::json;

const CART: &str = r#"export function total(items, rate) {
  let sum = 0;
  for (const item of items) {
    sum += Math.round(item.price * item.count * (1 + rate));
  }
  return sum;
}
"#;
const MENDED_CART: &str = r#"export function total(items, rate) {
  let sum = 0;
  for (const item of items) {
    sum += item.price * item.count;
  }
  // Rounding each line made the error grow with the cart.
  return Math.round(sum * (1 + rate));
}
"#;
const ANSWER: &str = "Tax is now rounded **once**, on the sum, in `total`.";

fn main() {
    let mut world = World::default();
    world.sh("git clone -q . ~/src/shop");
    world.repo = world.home.join("src/shop");
    world.write("src/cart.js", CART);
    world.sh("git add . && git commit -qm Cart");
    world.set_project("check = 'sh -c \"! grep -r FIXME src\"'\nrepairs = 0\n");
    night(&world);

    let folder = project().join("docs/pictures");
    let mut browser = Browser::visit(&world);
    browser.see("main", "Profiling").miss("[aria-disabled]").step(json!(["picture", folder.join("web.png"), true]));
    browser.click("a:has-text('tax')").see(".added .keyword", "return");
    browser.step(json!(["clickNumber", ".added:has-text('return')"])).fill(".comment textarea", "Add a test for this.");
    browser.miss("[aria-disabled]").step(json!(["picture", folder.join("task.png"), true]));

    let tmux = Tmux::open(&world, "");
    tmux.see("refunds").run(&["resize-window", "-x", "110", "-y", "20"]);
    eventually("it is drawn anew", || tmux.screen().lines().next().filter(|top| top.chars().count() == 110).map(drop));
    let painted = tmux.run(&["capture-pane", "-p", "-e"]);
    let drawing = world.root().join("panel.svg");
    world.write(&drawing, anstyle_svg::Term::new().palette(anstyle_svg::WIN10_CONSOLE).render_svg(&painted));
    browser.step(json!(["open", format!("file://{}", drawing.display())])).step(json!(["look", 950, 382, "dark"]));
    browser.step(json!(["picture", folder.join("panel.png"), false]));
}

fn night(world: &World) {
    let add = |name, prompt, steps: Vec<Step>, more: &[&str]| {
        world.cli(&[&["add", "--name", name, world.model.assign(prompt, steps)], more].concat()).ok();
    };
    let writes = |path, text: &str, answer| vec![Step::write(path, text), Step::say(answer)];
    add(
        "flags",
        "Remove the old feature flags",
        writes("FLAGS.md", "None.\n", "Removed the flags that nothing reads."),
        &[],
    );
    add("tax", "Fix the rounding of tax in the cart", writes("src/cart.js", MENDED_CART, ANSWER), &[]);
    add(
        "refunds",
        "Document the refund API",
        writes("docs/refunds.md", &"Text.\n".repeat(48), "It has an example for each call."),
        &[],
    );
    add("webhooks", "Retry failed webhooks", writes("src/retry.js", "// FIXME\n", "They are tried three times."), &[]);
    world.settle(&["flags", "tax", "refunds", "webhooks"]);
    world.cli(&["land", "flags"]).ok();
    world.settles_as("flags", TaskState::Landed, "");
    let profile = Step::tool("bash", json!({"command": "/bin/sleep 100", "i": "Profiling the slow query"}));
    add("search", "Speed up the product search", vec![profile], &[]);
    add("index", "Add an index on orders", Vec::new(), &["--after", "search"]);
}
