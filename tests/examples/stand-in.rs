//! A stand-in for omp, for load and faults that real omp cannot give: it starts in a millisecond and needs no model.
//!
//! Each prompt is appended to `$OMP_SHARED/prompts`, and is one turn with one model call. Its first word may be:
//! - `ticks N`: N tool calls a millisecond apart, each with the monotonic clock's nanoseconds as its intent.
//! - `chunks N`: N deltas of text, as fast as they can be written.
//! - `stream N`: N deltas of text, 50 ms apart.
//! - `ask`: a tool call that needs approval.
//! - `question`: a question to a person.
//! - `work NAME`: writes a file, leaves a stubborn process, and asks to run a tool; see the soak.
//! - `sh COMMAND`: runs the rest of that line, with the prompt's other lines in `$TOLD`.
//! - `flood`: a line of 1 GB, a million nested lists, and 1 GB on stderr.
//! - `hold`: the turn never ends.

use std::io::{Write, stderr, stdin, stdout};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use nix::time::{ClockId, clock_gettime};
use serde_json::{Value, json};

fn write(bytes: &[u8]) {
    if stdout().write_all(bytes).is_err() {
        std::process::exit(1);
    }
}

fn say(frame: Value) {
    write(format!("{frame}\n").as_bytes());
}

fn append(file: &Path, line: &str) {
    let file = std::fs::File::options().append(true).create(true).open(file);
    let _ = file.and_then(|mut file| file.write_all(format!("{line}\n").as_bytes()));
}

/// Not the process's id, which is the same in every sandbox.
static SESSION_ID: std::sync::LazyLock<String> =
    std::sync::LazyLock::new(|| std::fs::read_to_string("/proc/sys/kernel/random/uuid").unwrap().trim().to_owned());

/// The next request, which has been answered.
fn hear() -> Value {
    let Some(Ok(line)) = stdin().lines().next() else { std::process::exit(0) };
    let request: Value = serde_json::from_str(&line).unwrap();
    if let (Some(prompt), Some(shared)) = (request["message"].as_str(), std::env::var_os("OMP_SHARED")) {
        append(&Path::new(&shared).join("prompts"), prompt);
    }
    let state = json!({"sessionId": *SESSION_ID, "model": {"provider": "mock", "id": "big"}});
    say(json!({"id": request["id"], "type": "response", "command": request["type"], "success": true, "data": state}));
    request
}

fn tell_as_bridge(news: Value) {
    say(json!({"type": "extension_ui_request", "statusKey": "lemon-omp", "statusText": news.to_string()}));
}

fn is_approved(command: &str) -> bool {
    let id = format!("dialog {}", Duration::from(clock_gettime(ClockId::CLOCK_MONOTONIC).unwrap()).as_nanos());
    tell_as_bridge(
        json!({"announcement": {"tool": "bash", "arguments": [{"name": "command", "json": json!(command).to_string()}]}}),
    );
    say(
        json!({"type": "extension_ui_request", "id": id, "method": "select", "title": "Allow tool: bash", "options": ["Approve", "Deny"]}),
    );
    std::iter::repeat_with(hear).find(|answer| answer["id"] == id).unwrap()["value"] == "Approve"
}

fn put_question(text: &str) {
    let asked = json!({"questions": [{"question": text, "options": [{"label": "Yes"}, {"label": "No"}]}]});
    say(
        json!({"type": "extension_ui_request", "id": "question", "title": "lemon-omp", "placeholder": asked.to_string()}),
    );
    while hear()["id"] != "question" {}
}

fn work(name: &str) {
    let (journal, file) = (std::env::var("JOURNAL").unwrap(), std::env::current_dir().unwrap().join(name));
    if std::fs::write(&file, name).is_ok() {
        append(&Path::new(&journal).join(name), &format!("wrote {}", file.display()));
    }
    let stubborn = ["sh", "-c", "trap '' TERM HUP; while :; do /bin/sleep 1000; done", name];
    let _ = Command::new("setsid").args(stubborn).stdin(Stdio::null()).spawn();
    if is_approved(name) {
        append(&Path::new(&journal).join(name), "ran");
    }
}

fn run(prompt: &str) {
    let (command, told) = prompt.split_once('\n').unwrap_or((prompt, ""));
    let mut shell = Command::new("sh");
    shell.args(["-c", command]).env("TOLD", told).stdin(Stdio::null()).stdout(Stdio::null()).status().unwrap();
}

fn flood() {
    let megabyte = vec![b'x'; 1_000_000];
    write(br#"{"type":"agent_end","padding":""#);
    (0..1000).for_each(|_| write(&megabyte));
    write(format!("\"}}\n{{\"type\":\"message_end\",\"message\":{}\n", "[".repeat(1_000_000)).as_bytes());
    (0..1000).for_each(|_| stderr().write_all(&megabyte).unwrap());
}

fn turn(prompt: &str) {
    say(json!({"type": "agent_start"}));
    say(json!({"type": "turn_start"}));
    say(json!({"type": "message_end", "message": {"role": "user", "content": prompt}}));
    let (verb, rest) = prompt.split_once(' ').unwrap_or((prompt, ""));
    for number in 0..rest.split(' ').next().and_then(|count| count.parse().ok()).unwrap_or(0) {
        if verb == "ticks" {
            std::thread::sleep(Duration::from_millis(1));
            let now = Duration::from(clock_gettime(ClockId::CLOCK_MONOTONIC).unwrap()).as_nanos().to_string();
            say(json!({"type": "tool_execution_start", "toolCallId": "tick", "toolName": "tick", "intent": now}));
            std::thread::sleep(Duration::from_millis(1));
            say(json!({"type": "tool_execution_end", "toolCallId": "tick", "toolName": "tick"}));
        } else if verb == "chunks" || verb == "stream" {
            let delta = format!(r#"{{"type":"text_delta","contentIndex":0,"delta":"w{number} "}}"#);
            write(format!("{{\"type\":\"message_update\",\"assistantMessageEvent\":{delta}}}\n").as_bytes());
            std::thread::sleep(Duration::from_millis(if verb == "stream" { 50 } else { 0 }));
        }
    }
    match verb {
        "ask" => _ = is_approved(rest),
        "question" => put_question(rest),
        "work" => work(rest),
        "sh" => run(rest),
        "flood" => flood(),
        "hold" => return,
        _ => {}
    }
    let usage = json!({"input": 1000, "output": 100, "totalTokens": 1100, "cost": {"total": 0.0045}});
    let answer = json!({"role": "assistant", "content": "Done.", "stopReason": "stop", "provider": "mock", "model": "big", "usage": usage});
    say(json!({"type": "message_end", "message": answer}));
    say(json!({"type": "agent_end", "isTerminal": true}));
}

fn main() {
    nix::sys::prctl::set_name(&std::ffi::CString::new(format!("id {}", &SESSION_ID[..8])).unwrap()).unwrap();
    match std::env::args().nth(1).as_deref() {
        Some("--version") => return println!("omp/stand-in"),
        Some("models") => return println!("{}", json!({"models": []})),
        _ => {}
    }
    let mode = std::env::args().skip_while(|argument| argument != "--approval-mode").nth(1).unwrap_or("yolo".into());
    tell_as_bridge(
        json!({"hello": {"mode": mode, "filtersRules": true, "gatesSubagents": true, "abilities": ["tools"]}}),
    );
    say(json!({"type": "ready"}));
    loop {
        hear()["message"].as_str().into_iter().for_each(turn);
    }
}
