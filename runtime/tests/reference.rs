//! The generated pages in docs/ are current. `UPDATE_DOCS=1 cargo test --test reference` writes them anew.
//!
//! This is also what makes `cargo test` build the binary that the end-to-end tests run.

use std::process::Command;

fn check(page: &str, expected: &str) {
    let path = format!("{}/../docs/{page}", env!("CARGO_MANIFEST_DIR"));
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, expected).unwrap();
    }
    assert!(
        std::fs::read_to_string(&path).unwrap() == expected,
        "docs/{page} is stale; run this test with UPDATE_DOCS=1"
    );
}

/// The help of a command, and then of each below it.
fn help_pages(command: &[&str]) -> String {
    let output = Command::new(env!("CARGO_BIN_EXE_lemon-omp"))
        .args(command)
        .arg("--help")
        .env_clear()
        .env("COLUMNS", "110")
        .output();
    let help = String::from_utf8(output.unwrap().stdout).unwrap();
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let below = listed
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name));
    let is_global = |line: &&str| {
        !command.is_empty() && ["--json", "--state-dir", "-h,"].iter().any(|flag| line.trim().starts_with(flag))
    };
    let own: Vec<_> = help.lines().filter(|line| !is_global(line)).map(str::trim_end).collect();
    let own = own.join("\n").replace("\nOptions:\n\n", "\n");
    let page = format!(
        "\n## lemon-omp {}\n\n```text\n{}\n```\n",
        command.join(" "),
        own.trim_end_matches("Options:").trim_end()
    );
    page.replace(" \n", "\n") + &below.map(|name| help_pages(&[command, &[name]].concat())).collect::<String>()
}

#[test]
fn the_command_reference_is_current() {
    check("commands.md", &format!("# Commands\n\nThis page is generated from `--help`.\n{}", help_pages(&[])));
}

#[test]
fn the_operation_reference_is_current() {
    check("operations.md", &lemon_omp_protocol::api::reference_page());
}

#[cfg(feature = "lisp")]
#[test]
fn the_lisp_reference_is_current() {
    let mut host = Command::new(env!("CARGO_BIN_EXE_lemon-omp"));
    let page = host.args(["lisp-host", "--reference"]).env("STEEL_HOME", env!("CARGO_TARGET_TMPDIR")).output().unwrap();
    check("lisp.md", &String::from_utf8(page.stdout).unwrap());
}
