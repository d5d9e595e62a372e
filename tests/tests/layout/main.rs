//! The rules of docs/architecture.md about what each folder may know. A test that reads the code also breaks its rule once.

mod imports;

use std::collections::BTreeSet;
use std::path::PathBuf;

use imports::{Sources, name};
use lemon_omp_protocol::api::OPERATIONS;
use lemon_omp_tests::project;

/// None of them may depend on another. The server alone hosts `web` and `fleet`.
const FRONT_ENDS: [&str; 8] = ["acp", "cli", "fleet", "lisp", "mcp", "server", "tui", "web"];
const NONE: [&str; 0] = [];

fn sources(package: &str) -> Sources {
    Sources::read(&project().join(package))
}

fn runtime_packages() -> Vec<String> {
    let folders = project().join("runtime").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let nested = folders.filter(|folder| folder.join("Cargo.toml").exists());
    let names = nested.map(|folder: PathBuf| format!("runtime/{}", folder.file_name().unwrap().display()));
    names.chain(["runtime".to_owned()]).collect()
}

fn product_packages() -> Vec<String> {
    [vec!["protocol".to_owned(), "actors".to_owned()], runtime_packages()].concat()
}

/// The imports from within the module `from`, or with `""` from anywhere, of anything within one of `targets`.
fn arrows(sources: &Sources, from: &str, targets: &[&str]) -> Vec<String> {
    let mut imports = sources.imports();
    imports.retain(|import| from.is_empty() || import.from.starts_with(&name(from)));
    imports.retain(|import| targets.iter().any(|target| import.to.starts_with(&name(target))));
    imports.iter().map(|import| format!("{} -> {}", import.from.join("::"), import.to.join("::"))).collect()
}

/// The lines that hold one of `words`, comments aside.
fn mentions(sources: &Sources, words: &[&str]) -> Vec<String> {
    let mut found = Vec::new();
    for (module, text) in &sources.0 {
        let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
        let lines = code.filter(|line| words.iter().any(|word| line.contains(word)));
        found.extend(lines.map(|line| format!("{}: {line}", module.join("::"))));
    }
    found
}

fn dependencies(package: &str) -> BTreeSet<String> {
    let manifest = std::fs::read_to_string(project().join(package).join("Cargo.toml")).unwrap();
    let manifest: toml::Table = manifest.parse().unwrap();
    manifest["dependencies"].as_table().unwrap().keys().cloned().collect()
}

#[test]
fn the_top_level_holds_only_what_it_should() {
    let allowed =
        "CHANGELOG.md Cargo.lock Cargo.toml LICENSE README.md actors deploy docs protocol runtime target tests";
    let names = project().read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let strays = names.filter(|name| !name.starts_with('.') && !allowed.split(' ').any(|known| known == name));
    assert_eq!(strays.collect::<Vec<_>>(), NONE);
}

fn forbidden_dependencies(package: &str, mut used: BTreeSet<String>) -> Vec<String> {
    let (libraries, allowed_front_ends): (_, &[&str]) = match package {
        "protocol" => ("tokio ractor nix rusqlite", &[]),
        "actors" => ("axum clap anstream toml signal-hook tracing-subscriber", &[]),
        "runtime" => ("ractor rusqlite", &FRONT_ENDS),
        "runtime/server" => ("ractor rusqlite", &["fleet", "web"]),
        _ => ("ractor rusqlite", &[]),
    };
    used.retain(|name| match name.strip_prefix("lemon-omp-") {
        Some("tests" | "scripted-model") => true,
        Some(ours) => FRONT_ENDS.contains(&ours) && !allowed_front_ends.contains(&ours),
        None => libraries.split(' ').any(|library| library == name),
    });
    used.into_iter().collect()
}

#[test]
fn crates_depend_one_way() {
    for package in product_packages() {
        assert_eq!(forbidden_dependencies(&package, dependencies(&package)), NONE, "{package}");
    }
    for (package, stray) in
        [("runtime/tui", "lemon-omp-cli"), ("runtime/web", "lemon-omp-tests"), ("protocol", "tokio")]
    {
        let mut broken = dependencies(package);
        broken.insert(stray.to_owned());
        assert_eq!(forbidden_dependencies(package, broken), [stray]);
    }
}

#[test]
fn no_folders_import_each_other_in_a_circle() {
    let circles = product_packages().into_iter().map(|package| (sources(&package).circles(), package));
    assert_eq!(circles.filter(|(circles, _)| !circles.is_empty()).collect::<Vec<_>>(), []);

    let broken = sources("actors").with("tree::catalog::cache", "use super::super::root::Root;");
    assert_eq!(broken.circles(), BTreeSet::new(), "the root does not know the catalog");
    let broken = broken.with("tree::root::parts", "fn f() { assert!(crate::tree::catalog::Catalog::default()) }");
    assert_eq!(broken.circles(), BTreeSet::from(["tree::catalog, tree::root".to_owned()]));
}

#[test]
fn the_host_knows_no_actor_and_the_tree_no_operation() {
    let above_host = ["tree", "operations", "supervisor", "ractor"];
    let above_tree = ["operations", "supervisor"];
    assert_eq!(arrows(&sources("actors"), "host", &above_host), NONE);
    assert_eq!(arrows(&sources("actors"), "tree", &above_tree), NONE);
    assert_eq!(arrows(&sources("actors"), "operations", &["supervisor", "ractor"]), NONE);

    let broken =
        sources("actors").with("host::clock", "use crate::Child;").with("tree::board", "use crate::{Handle as H};");
    assert_eq!(arrows(&broken, "host", &above_host), ["host::clock -> tree::root::Child"]);
    assert_eq!(arrows(&broken, "tree", &above_tree), ["tree::board -> operations::handle::Handle"]);
}

#[test]
fn the_protocol_does_no_io_and_reads_no_clock() {
    let io = [
        "std::fs",
        "std::io",
        "std::env",
        "std::net",
        "std::process",
        "std::time::Instant::now",
        "std::time::SystemTime",
    ];
    assert_eq!(arrows(&sources("protocol"), "", &io), NONE);
    assert_eq!(mentions(&sources("protocol"), &[".elapsed()"]), NONE);

    let broken = sources("protocol").with("text", "use std::{fs, time::Instant}; fn f() { Instant::now(); }");
    assert_eq!(arrows(&broken, "", &io), ["text -> std::fs", "text -> std::time::Instant::now"]);
}

#[test]
fn no_front_end_knows_a_sessions_rules_or_omps_frames() {
    let inside = ["lemon_omp_protocol::session", "lemon_omp_protocol::omp"];
    for package in runtime_packages() {
        assert_eq!(arrows(&sources(&package), "", &inside), NONE, "{package}");
    }

    let broken = sources("runtime/tui").with("keys", "use lemon_omp_protocol::{api, session::Phase};");
    assert_eq!(arrows(&broken, "", &inside), ["keys -> lemon_omp_protocol::session::Phase"]);
}

#[test]
fn the_library_does_not_print() {
    let printing = ["println!", "print!(", "dbg!"];
    assert_eq!(mentions(&sources("actors"), &printing), NONE);
    assert_eq!(mentions(&sources("actors").with("host", "fn f() { eprintln!() }"), &printing).len(), 1);
}

#[test]
fn the_product_never_unwraps_panics_or_hides_an_effect_in_an_expression() {
    let careless = [".unwrap()", ".expect(", "panic!(", "=> _ =", "| _ =", "{ _ ="];
    for package in product_packages() {
        assert_eq!(mentions(&sources(&package), &careless), NONE, "{package}");
    }
    assert_eq!(mentions(&sources("actors").with("host", "fn f() { g().unwrap() }"), &careless).len(), 1);
}

/// The top folder of each file with a doc comment that begins with this operation's name.
fn handlers_of(sources: &Sources, method: &str) -> Vec<String> {
    let heading = format!("\n/// `{method}`");
    let files = sources.0.iter().filter(|(_, text)| text.contains(&heading));
    files.map(|(module, _)| module[0].clone()).collect()
}

#[test]
fn each_operations_name_leads_to_its_one_handler() {
    let actors = sources("actors");
    for spec in OPERATIONS {
        assert_eq!(handlers_of(&actors, spec.method), ["operations"], "{}", spec.method);
    }
    let broken = actors.with("host", "\n/// `omp.cost`\nfn f() {}");
    assert_eq!(handlers_of(&broken, "omp.cost"), ["host", "operations"]);
}
