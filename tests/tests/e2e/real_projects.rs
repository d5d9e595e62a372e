//! Real omp does a task in projects with real jest, vite, npm workspaces and husky, from `run --isolate` to `merge`.

use crate::prelude::*;

const WRONG_SUM: &str = "(a, b) => a - b";
const RIGHT_SUM: &str = "(a, b) => a + b";
const COPY_PACKAGES: &str = r#"cp -a "$MAIN_CHECKOUT/node_modules" ."#;

/// A repository with this `package.json`, in which npm stays off the network and nothing prints colours.
fn npm_project(manifest: Value) -> World {
    let world = World::default()
        .with_for_workers("npm_config_offline", "true")
        .with_for_workers("npm_config_update_notifier", "false")
        .with_for_workers("npm_config_audit", "false")
        .with("NO_COLOR", "1")
        .with_readable(installed("tests/clients/install", "projects"));
    world.write("package.json", manifest.to_string());
    world.write(".gitignore", "node_modules/\n");
    world
}

/// Links each package, as pnpm does. So the tools' caches stay in this world, and there is little to copy.
fn install_tools(world: &World) {
    let packages = installed("tests/clients/install", "projects");
    world.sh(&format!("mkdir node_modules && ln -s '{0}'/* '{0}/.bin' node_modules", packages.display()));
}

fn commit(world: &World) {
    world.sh("git add . && git commit -qm Project");
}

fn common_js(sum: &str) -> String {
    format!("exports.sum = {sum};\n")
}

fn es_module(sum: &str) -> String {
    format!("export const sum = {sum};\n")
}

fn jest_project(sum: &str) -> World {
    let world = npm_project(json!({"name": "app", "private": true, "scripts": {"test": "jest"}}));
    world.write("src/sum.js", common_js(sum));
    world.write("src/sum.test.js", "test('adds', () => expect(require('./sum').sum(2, 3)).toBe(5));\n");
    install_tools(&world);
    world
}

/// What the model was told by each tool of the last session.
#[track_caller]
pub fn tool_results<const COUNT: usize>(world: &World) -> [String; COUNT] {
    let messages = world.model.last_call().messages;
    let results: Vec<_> = messages.into_iter().filter(|(role, _)| role == "tool").map(|(_, text)| text).collect();
    results.try_into().unwrap()
}

#[track_caller]
pub fn assert_holds(output: &str, text: &str) {
    assert!(output.contains(text), "no {text:?} in:\n{output}");
}

/// The one that vite prints when it is ready.
fn vite_port(world: &World) -> u16 {
    eventually("vite listens", || {
        let log = std::fs::read_to_string(world.shared.join("vite.log")).ok()?;
        let (_, rest) = log.split_once("http://127.0.0.1:")?;
        let (port, _) = rest.split_once('/')?;
        port.parse().ok()
    })
}

#[test]
fn jest_fails_before_the_workers_fix_and_passes_after_it_and_after_the_merge() {
    let world = jest_project(WRONG_SUM).with("LEMON_OMP_WORKTREE_SETUP", COPY_PACKAGES);
    commit(&world);
    let steps = [
        Step::bash("npm test"),
        Step::write("src/sum.js", &common_js(RIGHT_SUM)),
        Step::bash("npm test"),
        Step::say("Fixed."),
    ];
    let session = world.run(&["--isolate"], steps);
    let [before, _, after] = tool_results(&world);
    assert_holds(&before, "Received: -1");
    assert_holds(&before, "1 failed, 1 total");
    assert_holds(&after, "1 passed, 1 total");

    // The checkout's jest must see its own test alone, and not the worktree's too.
    assert_holds(&world.sh("! npm test 2>&1"), "1 failed, 1 total");
    world.cli(&["merge", &session.id]).ok();
    assert_eq!(world.sh("git diff --name-only HEAD~; git status --short"), "src/sum.js");
    assert_holds(&world.sh("npm test 2>&1"), "1 passed, 1 total");
}

#[test]
fn in_a_monorepo_the_workers_tests_run_the_workers_code_and_never_the_checkouts() {
    let scripts = json!({"test": "node packages/app/test.js"});
    let world = npm_project(json!({"name": "all", "private": true, "workspaces": ["packages/*"], "scripts": scripts}));
    world.write("packages/lib/package.json", json!({"name": "@all/lib", "version": "1.0.0"}).to_string());
    world.write("packages/lib/index.js", "exports.author = 'the user';\n");
    let app = json!({"name": "@all/app", "version": "1.0.0", "dependencies": {"@all/lib": "1.0.0"}});
    world.write("packages/app/package.json", app.to_string());
    world.write("packages/app/test.js", "console.log('tested the code of', require('@all/lib').author);\n");
    world.sh("npm install");
    commit(&world);

    let steps = [
        Step::write("packages/lib/index.js", "exports.author = 'the worker';\n"),
        Step::bash("npm test"),
        Step::bash("npm ci && npm test"),
        Step::say("Changed."),
    ];
    let session = world.run(&["--isolate"], steps);
    let [_, uninstalled, installed] = tool_results(&world);
    // Node looks for a package in every folder above, so a worktree inside the checkout would find the checkout's.
    assert_holds(&uninstalled, "Cannot find module '@all/lib'");
    assert_holds(&installed, "tested the code of the worker");

    assert_holds(&world.sh("npm test"), "tested the code of the user");
    world.cli(&["merge", &session.id]).ok();
    assert_holds(&world.sh("npm test"), "tested the code of the worker");
}

#[test]
fn vite_serves_and_watches_the_workers_files_and_vitest_passes_after_the_merge() {
    let scripts = json!({"dev": "vite --host 127.0.0.1 --port 0", "test": "vitest run"});
    let world = npm_project(json!({"name": "app", "private": true, "type": "module", "scripts": scripts}))
        .with("LEMON_OMP_WORKTREE_SETUP", COPY_PACKAGES);
    world.write("index.html", "<script type='module' src='/src/sum.js'></script>\n");
    world.write("src/sum.js", es_module(WRONG_SUM));
    world.write(
        "src/sum.test.js",
        "import { expect, test } from 'vitest';\n\
         import { sum } from './sum.js';\n\
         test('adds', () => expect(sum(2, 3)).toBe(5));\n",
    );
    install_tools(&world);
    commit(&world);

    let steps = [
        Step::bash("setsid --fork npm run dev > $OMP_SHARED/vite.log 2>&1"),
        Step::bash("npm test").gated("served"),
        Step::write("src/sum.js", &es_module(RIGHT_SUM)),
        Step::bash("npm test"),
        Step::say("Fixed.").gated("served again"),
    ];
    let run = world.spawn(&["--json", "run", "--isolate", &script(steps)]);
    let port = vite_port(&world);
    let (forwarding, address) = world.forward("omp_", port);
    for path in ["/", "/src/sum.js"] {
        let answer = http(&address, &format!("GET {path}"), &[], "");
        assert_eq!(answer.status, 200, "{answer:?}");
    }
    let served = || http(&address, "GET /src/sum.js", &[], "").body;
    assert_holds(&served(), WRONG_SUM);
    world.model.open("served");
    world.model.reach("served again");
    // vite answers from its cache until its watcher reports the edit.
    eventually("vite serves the edit", || served().contains(RIGHT_SUM).then_some(()));
    world.model.open("served again");
    let session = Ran::from(run).ok().session();
    Ran::from(forwarding).ok();
    let [_, before, _, after] = tool_results(&world);
    assert_holds(&before, "expected -1 to be 5");
    assert_holds(&after, "Tests  1 passed (1)");

    world.cli(&["merge", &session.id]).ok();
    assert_eq!(world.sh("git diff --name-only HEAD~; git status --short"), "src/sum.js");
    assert_holds(&world.sh("npm test"), "Tests  1 passed (1)");
}

#[test]
fn a_husky_hook_refuses_a_bad_change_and_lets_a_good_one_land_with_no_set_up() {
    let world = jest_project(RIGHT_SUM);
    commit(&world);
    // husky finds jest in `node_modules/.bin`. That and its own `.husky/_` are ignored, so no worktree has them.
    world.write(".husky/pre-commit", "jest\necho passed >> $OMP_SHARED/hook-runs\n");
    world.sh("git add . && git commit -qm Hook && node_modules/.bin/husky");
    assert_eq!(world.sh("git config core.hooksPath; git ls-files .husky"), ".husky/_\n.husky/pre-commit");
    let change_to = |sum| world.run(&["--isolate"], [Step::write("src/sum.js", &common_js(sum)), Step::say("Done.")]);
    let checkout = || world.sh("git rev-parse HEAD; git status --short; cat src/sum.js");

    let bad = change_to(WRONG_SUM);
    let before = checkout();
    let refused = world.json(&["merge", &bad.id]).says("1 failed, 1 total");
    assert_eq!(code(refused, 1), "OMP_MERGE_REFUSED");
    assert_eq!(checkout(), before);

    let good_sum = "(a, b) => b + a";
    let good = change_to(good_sum);
    world.cli(&["merge", &good.id]).ok();
    assert_holds(&world.read(world.shared.join("hook-runs")), "passed");
    assert_eq!(world.read("src/sum.js"), common_js(good_sum));
    assert_eq!(world.sh("git diff --name-only HEAD~; git status --short"), "src/sum.js");
}
