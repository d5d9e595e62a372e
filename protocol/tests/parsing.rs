//! Everything that reads bytes from outside: omp's streams and files, and a caller's parameters.

mod seed;

use base64::prelude::{BASE64_STANDARD, Engine};
use lemon_omp_protocol::api::params::{Models, Start, StartMany};
use lemon_omp_protocol::api::*;
use lemon_omp_protocol::mentions::{escape, mentions};
use lemon_omp_protocol::omp::catalog::Catalog;
use lemon_omp_protocol::omp::frame::Stream;
use lemon_omp_protocol::omp::history::{Header, Summary, messages_from_the_end, prompts};
use lemon_omp_protocol::omp::{Decoder, Frame, StderrTail};
use lemon_omp_protocol::text::{Sanitizer, Untrusted};
use proptest::prelude::*;
use serde_json::{Value, json};

const START: &str = "{\"type\":\"agent_start\"}\n";

fn recording(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/recordings/{name}.jsonl", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn decode(bytes: &[u8], piece: usize) -> Vec<Frame> {
    let (mut decoder, mut frames) = (Decoder::default(), Vec::new());
    bytes.chunks(piece).for_each(|piece| decoder.feed(piece, &mut frames));
    frames
}

fn delta_line(escaped: &str) -> String {
    format!(
        "{{\"type\":\"message_update\",\"assistantMessageEvent\":{{\"type\":\"text_delta\",\"contentIndex\":0,\"delta\":\"{escaped}\",\"partial\":{{}}}}}}\n"
    )
}

fn text(text: &str) -> Frame {
    Frame::Delta(Stream::Text, Untrusted::new(text))
}

fn chunks(frame: &[u8]) -> Vec<String> {
    let pieces = frame.chunks(256 << 10);
    let count = pieces.len();
    let line = |(index, piece)| {
        format!(
            r#"{{"type":"rpc_chunk","chunkId":"a","index":{index},"count":{count},"data":"{}"}}"#,
            BASE64_STANDARD.encode(piece)
        ) + "\n"
    };
    pieces.enumerate().map(line).collect()
}

#[test]
fn lines_that_are_no_known_frames_are_skipped() {
    let deep = format!("{{\"type\":\"message_end\",\"message\":{}\n", "[".repeat(100_000));
    let too_long = format!("{{\"type\":\"agent_start\",\"pad\":\"{}\"}}\n", "x".repeat(4 << 20));
    for junk in [
        &b"hello from an extension\n\n"[..],
        b"{\"type\":\"invented\"}\n{\"type\":7}\n[1]\n",
        b"\xff\xfe{\n",
        deep.as_bytes(),
        too_long.as_bytes(),
    ] {
        assert_eq!(decode(&[junk, START.as_bytes()].concat(), 1 << 16), [Frame::AgentStart]);
    }
}

#[test]
fn only_a_newline_ends_a_line_and_lone_surrogates_are_repaired() {
    let line = delta_line("a\u{2028}b \\ud83d \\ud83d\\ude00 \\\\ud83d");
    assert_eq!(decode(line.as_bytes(), 1000), [text("a\nb \u{fffd} 😀 \\ud83d")]);
}

#[test]
fn an_escape_sequence_that_straddles_deltas_is_removed() {
    let lines = ["red\\u001b[3", "1mtext\\u001b]0;tit", "le\\u0007\\u202e!"].map(delta_line).concat();
    assert_eq!(decode(lines.as_bytes(), 1000), [text("red"), text("text"), text("!")]);
    assert_eq!(&*Untrusted::new("\x1b]never closed\nstill here\r\n"), "\nstill here\n");
}

#[test]
fn a_delta_is_read_before_the_rest_of_its_line_has_come() {
    let line = delta_line("early");
    assert_eq!(decode(line.split("\"partial").next().unwrap().as_bytes(), 1000), [text("early")]);
}

#[test]
fn chunks_are_joined_as_bytes_and_a_broken_or_huge_series_is_dropped() {
    let answer = "é".repeat(700_000);
    let mut lines = chunks(
        json!({"type": "message_end", "message": {"role": "assistant", "content": answer}}).to_string().as_bytes(),
    );
    assert!(
        matches!(&decode(lines.concat().as_bytes(), 1 << 16)[..], [Frame::MessageEnd(message)] if *message.text == answer)
    );
    lines.remove(2);
    assert_eq!(decode((lines.concat() + START).as_bytes(), 1 << 16), [Frame::AgentStart]);
    let huge = chunks(format!("{{\"type\":\"turn_start\"}}{}", " ".repeat(64 << 20)).as_bytes());
    assert_eq!(decode((huge.concat() + START).as_bytes(), 1 << 20), [Frame::AgentStart]);
}

#[test]
fn skimming_agrees_with_a_full_parse_however_the_bytes_are_cut() {
    for name in ["plain-turn", "tool-turn", "subagent"] {
        let bytes = recording(name);
        // A leading blank keeps a line from being skimmed.
        let parsed = decode(String::from_utf8_lossy(&bytes).replace('\n', "\n ").as_bytes(), usize::MAX);
        assert!(parsed.iter().any(|frame| matches!(frame, Frame::Delta(Stream::Text, _))));
        for piece in [1, 7, 100, 4096, usize::MAX] {
            assert_eq!(decode(&bytes, piece), parsed, "{name} in pieces of {piece}");
        }
    }
}

proptest! {
    #![proptest_config(seed::config())]

    #[test]
    fn cleaning_in_pieces_equals_cleaning_whole_and_clipping_keeps_its_limit(
        pieces in prop::collection::vec("[\\x1b\\[\\]0m;aé\\x07\\n\\x{9b}\\x{202e}\\\\ ]{0,6}", 0..8),
        limit in 2..12usize,
    ) {
        let (mut sanitizer, whole) = (Sanitizer::default(), Untrusted::new(&pieces.concat()));
        prop_assert_eq!(pieces.iter().map(|piece| sanitizer.clean(piece).to_string()).collect::<String>(), &*whole);
        let is_harmful = |character: char| (character.is_control() && character != '\n') || character == '\u{202e}';
        prop_assert!(!whole.contains(is_harmful));
        for clipped in [whole.head(limit), whole.tail(limit)] {
            prop_assert_eq!(clipped.chars().count(), whole.chars().count().min(limit));
            prop_assert_eq!(clipped.contains('…'), whole.chars().count() > limit);
        }
    }
}

#[test]
fn a_failed_starts_reason_is_its_error_line_or_else_the_tail() {
    let mut stderr = StderrTail::default();
    stderr.push("minified();".repeat(9000).as_bytes());
    assert_eq!(stderr.reason().unwrap().chars().count(), 900);
    stderr.push(b"\n\x1b[31merror\x1b[0m: the file is damaged\n    at somewhere\n");
    assert_eq!(stderr.reason().as_deref(), Some("the file is damaged"));
}

#[test]
fn the_catalog_is_cheapest_first_and_calls_free_only_what_is() {
    let row = |provider: &str, id: &str, price: f64| json!({"provider": provider, "id": id, "cost": {"input": price, "output": price, "tiers": {}}});
    let rows = json!({"models": [
        row("openrouter", "openrouter/auto", -1e6), row("reseller", "opus", 0.0), row("a", "dear", 15.0), {"id": "no provider"},
        row("a", "~odd@1+(x)[2]", 0.5), row("openrouter", "vendor/small:free", 0.0), row("ollama", "llama", 0.0), row("a", "freedom", 0.0),
    ]});
    let catalog = Catalog::parse(format!("an extension says hello\n{rows:#}\nand goodbye").as_bytes()).unwrap();
    let search = |filter: Value| {
        let found = catalog.search(&serde_json::from_value::<Models>(filter).unwrap());
        found
            .iter()
            .map(|model| format!("{}{}", model.id, if model.cost_input.is_none() { "?" } else { "" }))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        search(json!({})),
        ["llama", "vendor/small:free", "~odd@1+(x)[2]", "dear", "freedom?", "openrouter/auto?", "opus?"]
    );
    assert_eq!(search(json!({"freeOnly": true})), ["llama", "vendor/small:free"]);
    assert_eq!(search(json!({"provider": "OpenRouter", "limit": 1})), ["vendor/small:free"]);
    assert_eq!(search(json!({"query": "A/DE"})), ["dear"]);
    assert!("a/~odd@1+(x)[2]".parse::<ModelSelector>().is_ok());
}

#[test]
fn a_session_file_is_judged_by_its_last_message_and_not_by_its_exit_marker() {
    let marker = "{\"type\":\"custom\",\"customType\":\"session_exit\",\"data\":{\"kind\":\"normal\"}}\n";
    let message = |fields: Value| format!("{}\n", json!({"type": "message", "message": fields}));
    let after_sigterm = message(
        json!({"role": "assistant", "stopReason": "aborted", "errorMessage": "Previous OMP process exited early"}),
    );
    let cases = [
        ("clean-exit", String::new(), LastStatus::Completed, true),
        ("clean-exit", "{\"type\":\"message\",\"mess".to_owned(), LastStatus::Completed, true),
        ("clean-exit", message(json!({"role": "user", "content": "more"})), LastStatus::Interrupted, false),
        ("clean-exit", message(json!({"role": "assistant", "stopReason": "error"})), LastStatus::Error, false),
        ("killed-mid-turn", String::new(), LastStatus::Interrupted, false),
        (
            "killed-mid-turn",
            format!("{marker}{}", message(json!({"role": "toolResult"}))),
            LastStatus::Interrupted,
            true,
        ),
        ("killed-mid-turn", after_sigterm, LastStatus::Interrupted, false),
    ];
    for (name, appended, status, exited) in cases {
        let file = [recording(&format!("history/{name}")), appended.clone().into_bytes()].concat();
        let summary = Summary::read(&file, &file, true);
        assert_eq!((summary.last_status, summary.exited), (status, exited), "{name} + {appended}");
    }
}

#[test]
fn a_session_file_gives_its_title_or_first_prompt_and_its_last_model() {
    let (titled, untitled) = (recording("history/titled"), recording("history/killed-mid-turn"));
    let summary = Summary::read(&titled, &titled[titled.len() - 900..], false);
    assert_eq!(
        (summary.title.as_deref(), summary.model.as_deref()),
        (Some("Parser validation – café"), Some("mock/vendor/free"))
    );
    assert!(Summary::read(&untitled, &untitled, true).title.unwrap().starts_with("Build it."));
    let header = Header::find(&titled).unwrap();
    assert_eq!((&*header.cwd, header.created_at()), ("/src/app", Some(1_798_869_663_740)));
    assert_eq!(Header::find(&titled[..300]), None);
}

#[test]
fn a_malformed_request_and_a_bad_value_have_different_codes() {
    let raw = |json: Value| serde_json::value::to_raw_value(&json).unwrap();
    let with = |key: &str, value: Value| {
        let mut params = json!({"cwd": "/a", "prompt": "go"});
        params[key] = value;
        params
    };
    let cases = [
        (json!({"cwd": "/a"}), Class::InvalidRequest, None),
        (with("isolate", json!("yes")), Class::InvalidRequest, Some("isolate")),
        (with("prompt", json!(" \n")), Class::InvalidParams, Some("prompt")),
        (with("prompt", json!("x".repeat(524_289))), Class::InvalidParams, Some("prompt")),
        (with("cwd", json!("relative")), Class::InvalidParams, Some("cwd")),
        (with("model", json!("--yolo")), Class::InvalidParams, Some("model")),
        (with("thinking", json!("hard")), Class::InvalidParams, Some("thinking")),
        (with("approvalMode", json!("ask")), Class::InvalidParams, Some("approvalMode")),
        (with("aprovalMode", json!("write")), Class::InvalidParams, Some("aprovalMode")),
    ];
    for (params, class, field) in cases {
        let error = parse_params::<Start>(&raw(params)).unwrap_err();
        assert_eq!((error.class, error.details.field.as_deref(), error.code()), (class, field, None), "{error}");
    }
    let batch = json!({"tasks": [with("prompt", json!("x".repeat(16_384))), with("thinking", json!("hard"))]});
    let error = parse_params::<StartMany>(&raw(batch)).unwrap_err();
    assert_eq!((error.code(), error.details.index), (Some(Code::InvalidTask), Some(1)));
}

#[test]
fn mentions_are_found_as_omp_finds_them() {
    let cases: [(&str, &[&str]); 6] = [
        ("@a.txt, then (@b/c.rs).", &["a.txt", "b/c.rs"]),
        ("see @\"my notes.md\" and @'é b'", &["my notes.md", "é b"]),
        ("me@example.com and @@x and a lone @ sign", &[]),
        ("`@quoted` @.env? @\"open", &["quoted", ".env", "open"]),
        ("@first@second", &["first"]),
        ("@...", &[]),
    ];
    for (text, expected) in cases {
        let found = mentions(text);
        assert_eq!(found.iter().map(|mention| mention.path).collect::<Vec<_>>(), expected, "{text}");
    }
}

#[test]
fn an_escaped_text_has_no_mention_and_keeps_its_addresses() {
    let escaped = escape("@a (@b) \u{feff}@c me@example.com");
    assert_eq!(escaped, "\\@a (\\@b) \u{feff}\\@c me@example.com");
    assert_eq!(mentions(&escaped), []);
    assert_eq!(mentions("é @\"a b\".")[0].span, 3..9);
}

#[test]
fn a_transcript_is_read_from_its_end_with_each_messages_offset_and_calls() {
    let line = |message: Value| format!("{}\n", json!({"type": "message", "message": message}));
    let call = |name, arguments| json!({"type": "toolCall", "name": name, "arguments": arguments});
    let calls = [
        call("bash", json!({"command": "ls", "timeout": 5})),
        call("read", json!({"i": "Reading", "path": "a"})),
        call("yield", json!({"data": {"ok": true}})),
    ];
    let start = line(json!({"role": "user", "content": "Go"})) + "damaged\n";
    let file = start.clone() + &line(json!({"role": "assistant", "content": calls}));
    let messages: Vec<_> =
        messages_from_the_end(file.as_bytes(), 100).map(|(offset, message)| (offset, message.with_calls())).collect();
    let shown = "● bash ls\n● read {\"path\":\"a\"}\n● yield {\"ok\":true}";
    assert_eq!(messages, [(start.len(), shown.to_owned()), (0, "Go".to_owned())]);
    assert_eq!(prompts(file.as_bytes()), "Go\n");
}

#[test]
fn a_long_text_keeps_half_its_limit_from_each_end_and_counts_the_rest() {
    let text = Untrusted::new("äbcdefghij");
    assert_eq!((&*text.ends(5), text.ends(10)), ("äb\n[… 6 characters left out …]\nij", text.clone()));
}
