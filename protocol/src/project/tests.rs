use std::num::NonZeroU64;

use super::*;

fn parse(text: &str) -> Result<ProjectSettings> {
    ProjectSettings::parse("config.toml", text)
}

#[test]
fn each_key_sets_its_own_field() {
    let text = r#"
        setup = "npm ci"
        check = 'npm test -- --grep "a b"'
        check_timeout = "20min"
        repairs = 0
        target = "release/1.10"
        merge = "Merge"
        model = "acme/large"
        max_cost = 2
        max_tokens = 50_000
        max_turns = "40"
        max_time = "1h 30m"
        max_memory = "2G"
    "#;
    let expected = ProjectSettings {
        setup: Some("npm ci".to_owned()),
        check: Some(r#"npm test -- --grep "a b""#.to_owned()),
        check_timeout: Some(Duration::from_secs(1200)),
        repairs: Some(0),
        target: "release/1.10".parse().ok(),
        merge: Some(MergeStyle::Merge),
        model: "acme/large".parse().ok(),
        budget: Budget {
            max_cost: Some(2.0.into()),
            max_tokens: NonZeroU64::new(50_000),
            max_turns: NonZeroU64::new(40),
            max_time_ms: NonZeroU64::new(5_400_000),
            max_memory_bytes: NonZeroU64::new(2 << 30),
        },
    };
    assert_eq!(parse(text), Ok(expected));
    assert_eq!(parse("# Nothing yet.\ncheck = ' '"), Ok(ProjectSettings::default()));
}

#[test]
fn a_command_of_several_lines_fails_with_any_of_them() {
    let settings = parse("check = '''\nmake lint\nmake test\n'''").unwrap();
    assert_eq!(settings.check.unwrap(), "set -e\nmake lint\nmake test");
    for (lines, is_sound) in [("a && b\nc", false), ("! a\nb", false), ("a &&\n b &&\n c", true), ("a\nb && c", true)] {
        assert_eq!(command(lines).is_ok(), is_sound, "{lines}");
    }
}

#[test]
fn what_could_be_misread_is_refused_with_its_cure() {
    for (text, said) in [
        ("chek = 'make'", "did you mean check?"),
        ("Check-Timeout = '1h'", "did you mean check_timeout?"),
        ("zzz = 1", "the keys are setup, check,"),
        ("[budget]\nmax_cost = 2", "no sections"),
        ("check = true", "in quotes"),
        ("target = 1.10", "in quotes"),
        ("check = ['make lint', 'make test']", "join several commands with &&"),
        ("check = \"a\\u0000b\"", "NUL"),
        ("setup = 'npm\u{a0}ci'", "no-break space"),
        ("check = 'a'\ncheck = 'b'", "line 2"),
        ("check_timeout = 20", "needs a unit"),
        ("check_timeout = '0s'", "more than zero"),
        ("repairs = -1", "whole number"),
        ("max_tokens = 50.000", "plain digits"),
        ("max_cost = 0", "above zero"),
        ("merge = 'rebase'", "one of squash, merge"),
    ] {
        let error = parse(text).expect_err(text);
        let all = format!("{error}; {}", error.details.hint.as_deref().unwrap_or_default());
        assert!(all.contains(said) && all.contains("config.toml"), "{text}: {all}");
    }
}
