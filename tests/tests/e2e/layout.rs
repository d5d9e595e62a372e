//! The rules of docs/architecture.md about what each folder may know.

use std::collections::BTreeSet;

use lemon_omp_tests::project;

const FRONT_ENDS: [&str; 6] = ["acp", "cli", "lisp", "mcp", "server", "tui"];

/// The lines of Rust below `folder` that hold one of `words`, comments aside.
fn mentions(folder: &str, words: &[&str]) -> Vec<String> {
    let files = walkdir::WalkDir::new(project().join(folder)).into_iter().map(Result::unwrap);
    let files: Vec<_> =
        files.filter(|file| file.path().extension().is_some_and(|extension| extension == "rs")).collect();
    assert!(!files.is_empty(), "{folder} has no code");
    let mut found = Vec::new();
    for file in files {
        let code = std::fs::read_to_string(file.path()).unwrap();
        let lines = code
            .lines()
            .filter(|line| !line.trim_start().starts_with("//") && words.iter().any(|word| line.contains(word)));
        found.extend(lines.map(|line| format!("{}: {line}", file.path().display())));
    }
    found
}

fn dependencies(package: &str) -> BTreeSet<String> {
    let manifest: toml::Table =
        std::fs::read_to_string(project().join(package).join("Cargo.toml")).unwrap().parse().unwrap();
    manifest["dependencies"].as_table().unwrap().keys().cloned().collect()
}

#[test]
fn the_top_level_holds_only_what_it_should() {
    let allowed =
        "CHANGELOG.md Cargo.lock Cargo.toml LICENSE README.md actors deploy docs protocol runtime target tests";
    let names = project().read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    assert_eq!(
        names
            .filter(|name| !name.starts_with('.') && !allowed.split(' ').any(|known| known == name))
            .collect::<Vec<_>>(),
        [""; 0]
    );
}

#[test]
fn dependencies_point_one_way() {
    let forbidden = [
        ("protocol", "tokio ractor nix rusqlite lemon-omp-actors lemon-omp"),
        ("actors", "axum clap anstream toml signal-hook tracing-subscriber lemon-omp"),
        ("runtime", "ractor rusqlite lemon-omp-tests lemon-omp-scripted-model"),
    ];
    for (package, names) in forbidden {
        let used = dependencies(package);
        assert_eq!(names.split(' ').filter(|name| used.contains(*name)).collect::<Vec<_>>(), [""; 0], "{package}");
    }
}

#[test]
fn the_protocol_does_no_io_and_reads_no_clock() {
    assert_eq!(
        mentions(
            "protocol/src",
            &["::now()", ".elapsed()", "std::fs", "std::io", "std::env", "std::net", "std::process"]
        ),
        [""; 0]
    );
}

#[test]
fn the_actors_do_not_print() {
    assert_eq!(mentions("actors/src", &["println!", "print!(", "dbg!"]), [""; 0]);
}

#[test]
fn no_front_end_imports_another_or_knows_a_sessions_rules() {
    for front_end in FRONT_ENDS {
        let used = dependencies(&format!("runtime/{front_end}"));
        let others: Vec<_> = FRONT_ENDS.iter().filter(|other| used.contains(&format!("lemon-omp-{other}"))).collect();
        assert!(others.is_empty(), "{front_end} imports {others:?}");
    }
    assert_eq!(mentions("runtime", &["protocol::session", "protocol::omp"]), [""; 0]);
}

#[test]
fn the_product_never_unwraps() {
    for package in ["protocol/src", "actors/src", "runtime"] {
        let mut found = mentions(package, &[".unwrap()", ".expect("]);
        found.retain(|line| !line.contains("faults.rs") && !line.contains("tests.rs") && !line.contains("/tests/"));
        assert_eq!(found, [""; 0]);
    }
}
