//! A stand-in for omp, for load that real omp cannot give: it starts in a millisecond and needs no model.
//!
//! Each prompt is appended to `$HOME/prompts`, and is one turn with one model call.
//! - `ticks N`: N tool calls a millisecond apart, each with the monotonic clock's nanoseconds as its intent.
//! - `chunks N`: N deltas of text, as fast as they can be written.
//! - `hold`: the turn never ends.

use std::io::Write;
use std::time::Duration;

use nix::time::{ClockId, clock_gettime};
use serde_json::{Value, json};

fn say(frame: Value) {
    if std::io::stdout().write_all(format!("{frame}\n").as_bytes()).is_err() {
        std::process::exit(1);
    }
}

fn turn(prompt: &str) {
    say(json!({"type": "agent_start"}));
    say(json!({"type": "turn_start"}));
    say(json!({"type": "message_end", "message": {"role": "user", "content": prompt}}));
    for _ in 0..prompt.strip_prefix("ticks ").map_or(0, |count| count.parse().unwrap()) {
        std::thread::sleep(Duration::from_millis(1));
        let now = Duration::from(clock_gettime(ClockId::CLOCK_MONOTONIC).unwrap()).as_nanos().to_string();
        say(json!({"type": "tool_execution_start", "toolCallId": "tick", "toolName": "tick", "intent": now}));
        std::thread::sleep(Duration::from_millis(1));
        say(json!({"type": "tool_execution_end", "toolCallId": "tick", "toolName": "tick"}));
    }
    for number in 0..prompt.strip_prefix("chunks ").map_or(0, |count| count.parse().unwrap()) {
        let delta = json!({"type": "text_delta", "contentIndex": 0, "delta": format!("w{number} ")});
        say(json!({"type": "message_update", "assistantMessageEvent": delta}));
    }
    if !prompt.starts_with("hold") {
        let usage = json!({"input": 1000, "output": 100, "totalTokens": 1100, "cost": {"total": 0.0045}});
        let answer = json!({"role": "assistant", "content": "Done.", "stopReason": "stop", "provider": "mock", "model": "big", "usage": usage});
        say(json!({"type": "message_end", "message": answer}));
        say(json!({"type": "agent_end", "isTerminal": true}));
    }
}

fn main() {
    if std::env::args().any(|word| word == "--version") {
        return println!("omp/stand-in");
    }
    if std::env::args().any(|word| word == "models") {
        return println!("{}", json!({"models": []}));
    }
    say(json!({"type": "ready"}));
    for line in std::io::stdin().lines() {
        let request: Value = serde_json::from_str(&line.unwrap()).unwrap();
        let prompt = request["message"].as_str();
        if let Some(prompt) = prompt {
            let log =
                std::fs::File::options().append(true).create(true).open(std::env::home_dir().unwrap().join("prompts"));
            log.unwrap().write_all(format!("{prompt}\n").as_bytes()).unwrap();
        }
        let state = json!({"sessionId": std::process::id().to_string(), "model": {"provider": "mock", "id": "big"}});
        say(
            json!({"id": request["id"], "type": "response", "command": request["type"], "success": true, "data": state}),
        );
        prompt.into_iter().for_each(turn);
    }
}
