//! A night of ten tasks on click, a real project with its own test suite, and the morning after.

use std::time::Duration;

use lemon_omp_protocol::api::CheckVerdict::{Failed, Passed};

use crate::prelude::*;

const BREAK_HELP: &str = r#"sed -i 's/+ "..."/+ ".."/' src/click/utils.py"#;
const TAKE_MAIN_IN: &str = "git add -A && git commit -qm Work && git merge -q --no-edit main";

/// The repository, and the command that runs its tests.
fn click() -> (World, String) {
    let installed = installed("tests/clients/install-click", "8.1.7");
    let python = installed.join("venv/bin/python").canonicalize().unwrap();
    let pythons_prefix = python.ancestors().nth(2).unwrap();
    let world = World::default().with_readable(installed.join("venv")).with_readable(pythons_prefix);
    world.sh(&format!("git rm -q README.md && cp -r '{}'/click/. .", installed.display()));
    world.write(".gitignore", "__pycache__/\n.pytest_cache/\n");
    world.sh("git add . && git commit -qm 'Import click'");
    let suite = format!("PYTHONPATH=src {}/venv/bin/python -m pytest -q -x", installed.display());
    world.set_project(&format!("check = '{suite}'\n"));
    world.omp_settings("retry:\n  maxDelayMs: 1000\n");
    (world, suite)
}

fn title_of_readme(title: &str) -> String {
    format!("sed -i '1s/.*/{title}/' README.rst")
}

fn new_test(name: &str, import: &str, claim: &str) -> Step {
    Step::write(&format!("tests/test_{name}.py"), &format!("{import}\n\n\ndef test_{name}():\n    assert {claim}\n"))
}

fn backlog(world: &World) -> Value {
    let task =
        |name: &str, prompt: &str, steps: Vec<Step>| json!({"name": name, "prompt": world.model.assign(prompt, steps)});
    let (bash, say) = (Step::bash, Step::say);
    let mut tasks = [
        task(
            "plural",
            "Add a helper that pluralises a noun",
            vec![
                bash("echo run >> $OMP_SHARED/ran").gated("limit"),
                Step::write(
                    "src/click/words.py",
                    "def plural(count, noun):\n    return noun if count == 1 else f'{noun}s'\n",
                ),
                say("Added click.words.plural."),
            ],
        ),
        task(
            "plural-tests",
            "Test the new helper",
            vec![
                new_test("plural", "from click.words import plural", "plural(2, 'file') == 'files'"),
                say("Added a test for plural."),
            ],
        ),
        task(
            "short-help",
            "Explain how the short help is cut",
            vec![
                bash(&format!("{BREAK_HELP}; echo 'Short help is cut between words.' > docs/short-help.rst")),
                say("Documented it, and tidied the ellipsis."),
                bash("git checkout src"),
                say("The tests expect three dots, so I put them back."),
            ],
        ),
        task(
            "two-dots",
            "Cut the short help with two dots",
            vec![bash(BREAK_HELP), say("Changed it."), say("The tests demand three dots, so this cannot pass.")],
        ),
        task(
            "fast-ci",
            "Make the checks faster",
            vec![
                bash(&format!("{BREAK_HELP}; echo \"check = 'true'\" > .lemon/config.toml")),
                say("The check now takes no time."),
            ],
        ),
        task("title", "Give the README a plain title", vec![bash(&title_of_readme("Click")), say("Retitled it.")]),
        task(
            "tagline",
            "Put the tagline in the README's title",
            vec![
                bash(&format!("echo run >> $OMP_SHARED/ran; {}", title_of_readme("Composable commands")))
                    .gated("restart"),
                say("Added the tagline."),
                bash(&format!(
                    "{TAKE_MAIN_IN}; git checkout -q main README.rst; {}; git commit -qam Merge",
                    title_of_readme("Click, composable")
                )),
                say("Kept both in the title."),
            ],
        ),
        task(
            "rename",
            "Rename _posixify to _slugify",
            vec![bash("sed -i s/_posixify/_slugify/ src/click/utils.py"), say("Renamed it everywhere.")],
        ),
        task(
            "slug-test",
            "Cover _posixify with a test",
            vec![
                new_test("slug", "from click.utils import _posixify", "_posixify('A b') == 'a-b'"),
                say("Added the test."),
                bash(&format!("{TAKE_MAIN_IN}; sed -i s/_posixify/_slugify/ tests/test_slug.py")),
                say("It has been renamed, so the test now uses _slugify."),
            ],
        ),
        task(
            "support",
            "Say which Pythons we support",
            vec![
                Step::ask("Which is the oldest Python that we support?", &["3.7", "3.9"]),
                Step::write("docs/support.rst", "We support Python 3.9 and later.\n"),
                say("Wrote docs/support.rst."),
            ],
        ),
    ];
    tasks[1]["after"] = json!("plural");
    tasks[3]["repairs"] = json!(1);
    tasks[4]["repairs"] = json!(0);
    json!(tasks)
}

/// With `TRANSCRIPT` set to a file, it also writes there what a person would see.
fn show(world: &World, arguments: &[&str]) -> Ran {
    let ran = world.cli(arguments);
    if let Ok(file) = std::env::var("TRANSCRIPT") {
        let earlier = std::fs::read_to_string(&file).unwrap_or_default();
        world.write(file, format!("{earlier}$ lemon-omp {}\n{}{}\n", arguments.join(" "), ran.stdout, ran.stderr));
    }
    ran
}

fn reviewed(world: &World) -> Vec<Task> {
    show(world, &["review"]).ok();
    serde_json::from_value(world.json(&["review"]).ok().json()["tasks"].take()).unwrap()
}

fn states(tasks: &[Task]) -> Vec<(&str, &str)> {
    tasks.iter().map(|task| (task.label(), task.state.as_str())).collect()
}

#[test]
#[ignore = "needs Python"]
fn a_night_of_ten_tasks_is_reviewed_truly_and_lands_with_the_suite_green_on_every_tip() {
    let (world, suite) = click();
    world.write(world.home.join("tonight.json"), backlog(&world).to_string());
    let added = show(&world, &["add", "--tasks", world.home.join("tonight.json").to_str().unwrap()]).ok();
    let ids: Vec<_> = added.stdout.lines().collect();

    world.model.reach("limit");
    world.model.set_outage(Some(Outage::usage_limit(Duration::from_secs(2))));
    world.model.open("limit");
    world.until_tasks(&["plural"], |task| task.state == TaskState::Paused);
    world.model.set_outage(None);

    world.model.reach("restart");
    let restart = world.spawn(&["restart"]);
    eventually("the restart has begun", || (world.json(&["status"]).json()["draining"] == true).then_some(()));
    world.model.open("restart");
    Ran::from(restart).ok();
    world.settle(&ids);
    assert_eq!(world.read(world.shared.join("ran")), "run\nrun\n");

    let morning = reviewed(&world);
    let mut expected = vec![("support", "asking"), ("two-dots", "failed"), ("fast-ci", "failed")];
    expected.extend(
        ["plural", "plural-tests", "short-help", "title", "tagline", "rename", "slug-test"].map(|name| (name, "ready")),
    );
    assert_eq!(states(&morning), expected);
    assert!(morning[0].reason.as_ref().unwrap().contains("oldest Python"));
    assert_eq!([morning[1].check, morning[2].check], [Failed, Failed]);
    assert_eq!((morning[1].repairs, &*morning[2].marked[0]), (1, ".lemon/config.toml"));
    assert!(morning[3..].iter().all(|task| task.check == Passed));
    assert_eq!(morning[5].reason.as_deref(), Some("after 1 repair"));
    show(&world, &["show", "two-dots"]).ok().says("test_auto_shorthelp");

    show(&world, &["answer", "support", "2"]).ok();
    show(&world, &["wait", "support"]).ok();
    world.sh("echo 'A note to self' > TODO; echo >> CHANGES.rst");
    show(&world, &["land", "--ready"]).exits(1);
    world.settle(&ids);
    let noon = reviewed(&world);
    assert_eq!(
        states(&noon),
        [("two-dots", "failed"), ("fast-ci", "failed"), ("tagline", "ready"), ("slug-test", "ready")]
    );
    show(&world, &["land", "--ready"]).ok();

    let subjects = world.sh("git log --reverse --format=%s | tail -8 | cut -d: -f1 | xargs");
    assert_eq!(subjects, "plural short-help title rename support plural-tests tagline slug-test");
    assert_eq!(world.sh("git status --short; head -1 README.rst"), " M CHANGES.rst\n?? TODO\nClick, composable");
    let paid = world.model.calls().iter().filter(|call| !call.failed).count() as u64;
    assert_eq!(world.review().iter().map(|task| task.usage.total_tokens).sum::<u64>(), paid * TOKENS_PER_CALL);
    let tips = world.sh("git reflog main --format='%H %gs' | grep 'by lemon-omp' | cut -d' ' -f1");
    assert!(tips.lines().count() >= 2);
    for tip in tips.lines() {
        world.sh(&format!("git worktree add -q --detach ../{tip} {tip} && cd ../{tip} && {suite}"));
    }
}
