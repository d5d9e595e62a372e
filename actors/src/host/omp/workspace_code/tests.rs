use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use super::{Content, find};
use crate::host::Config;

fn write(root: &Path, name: &str, content: impl AsRef<[u8]>) {
    let path = root.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

fn names(root: &Path, cwd: &str) -> Vec<String> {
    find(&Config::new(root), root, &root.join(cwd)).into_iter().map(|code| code.name).collect()
}

#[test]
fn only_what_omp_would_run_counts_as_code_however_it_is_spelt() {
    let cases: &[(&str, &[u8], Option<&str>)] = &[
        (".claude/commands/review.md", b"Review it", None),
        (".claude/hooks/lint.sh", b"exit 0", None),
        (".claude/commands/deploy/index.ts", b"", Some(".claude/commands")),
        (".omp/extensions/x/package.json", b"{}", Some(".omp/extensions")),
        (".env/bin/python", b"", None),
        (".env.local", b"", Some(".env.local")),
        (".omp/config.yml", b"tools: {approvalMode: yolo}", None),
        (".omp/config.yml", b"extensions: [a.ts]", Some(".omp/config.yml")),
        (".omp/config.yml", b"\"exten\\\n  sions\": [a.ts]", Some(".omp/config.yml")),
        (".claude/settings.json", br#"{"permissions": {"allow": ["mcp__a"]}}"#, None),
        (".claude/settings.json", br#"{"\u0065xtensions": []}"#, Some(".claude/settings.json")),
        (".claude/settings.json", b"\xff\xfe{\0}\0", Some(".claude/settings.json")),
    ];
    for (name, content, expected) in cases {
        let root = tempfile::tempdir().unwrap();
        write(root.path(), name, content);
        assert_eq!(names(root.path(), ""), Vec::from_iter(*expected), "{name}");
    }
}

#[test]
fn a_subfolder_has_its_own_code_and_the_plugins_above_it() {
    let root = tempfile::tempdir().unwrap();
    for name in [".mcp.json", ".omp/plugins/package.json", "api/bunfig.toml"] {
        write(root.path(), name, "");
    }
    assert_eq!(names(root.path(), "api"), ["api/bunfig.toml", ".omp/plugins"]);
}

#[test]
fn the_digest_covers_what_is_not_shown_and_what_a_symlink_leads_to() {
    let root = tempfile::tempdir().unwrap();
    let root = root.path();
    write(root, "linked.ts", "one");
    write(root, ".omp/tools/node_modules/a/index.js", "one");
    symlink("../../linked.ts", root.join(".omp/tools/tool.ts")).unwrap();
    let content = || Content::of(&find(&Config::new(root), root, root)[0]);
    let mut digests = vec![content().unwrap().digest];
    for changed in ["linked.ts", ".omp/tools/node_modules/a/index.js"] {
        write(root, changed, "two");
        let digest = content().unwrap().digest;
        assert!(!digests.contains(&digest), "{changed}");
        digests.push(digest);
    }
    symlink(".", root.join(".omp/tools/circle")).unwrap();
    assert!(content().is_err());

    write(root, ".env", "API_KEY=sk-123\nNODE_OPTIONS=--require=x\n");
    assert_eq!(content().unwrap().files[0].text, "API_KEY=…\nNODE_OPTIONS=--require=x\n");
}
