//! The interfaces that have operations of their own: MCP, ACP, the web page and the panel.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::time::{Duration, Instant};

use lemon_omp_tests::{Editor, Step, Visitor, World, script};
use serde_json::{Value, json};

use crate::operations::socket;
use crate::screens::Panel;
use crate::stage::Stage;
use crate::{figure, sample};

type Times = Vec<(String, f64)>;
type Prepare<'a, T> = &'a dyn Fn(&mut Stage) -> T;

fn timed<T>(work: impl FnOnce() -> T) -> Duration {
    let began = Instant::now();
    work();
    began.elapsed()
}

pub fn run() {
    let [usual, large] = [1, 10].map(|scale| {
        let world = World::default().with_stand_in().with("LEMON_OMP_MAX_SESSIONS", "100");
        let mut stage = Stage::new(&world, socket(&world), scale);
        let mut all = vec![
            ("panel", panel(&mut stage)),
            ("web", web(&mut stage)),
            ("MCP", mcp(&mut stage)),
            ("ACP", acp(&mut stage)),
        ];
        let once = |command: &str| (command.to_owned(), timed(|| world.cli(&[command]).ok()).as_secs_f64() * 1e3);
        all.push(("CLI", vec![once("restart"), once("stop")]));
        all
    });
    println!("\n| interface | ms, usual / ten times |\n|---|---|");
    for ((name, usual), (_, large)) in usual.iter().zip(large) {
        let cells = usual
            .iter()
            .zip(large)
            .map(|((what, usual), (_, large))| format!("{what} {} / {}", figure(*usual), figure(large)));
        println!("| {name} | {} |", cells.collect::<Vec<_>>().join(", "));
    }
}

fn time_each<T>(stage: &mut Stage, cases: &[(&str, Prepare<T>)], mut run: impl FnMut(&str, T)) -> Times {
    let time = |(name, prepare): &(&str, Prepare<T>)| {
        let once = || {
            let input = prepare(stage);
            let took = timed(|| run(name, input));
            stage.tidy();
            took
        };
        ((*name).to_owned(), sample(once))
    };
    cases.iter().map(time).collect()
}

fn mcp(stage: &mut Stage) -> Times {
    let mut server = stage.world.command(&["mcp", "--owner", "bench"]).stdin(Stdio::piped()).spawn().unwrap();
    let (mut input, mut output) = (server.stdin.take().unwrap(), BufReader::new(server.stdout.take().unwrap()).lines());
    let mut ask = |method: &str, params: Value| {
        input
            .write_all(
                format!("{}\n", json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})).as_bytes(),
            )
            .unwrap();
        serde_json::from_str::<Value>(&output.next().unwrap().unwrap()).unwrap()["result"].take()
    };
    ask(
        "initialize",
        json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}),
    );
    let mut times = Times::new();
    let mut act = |action: &str, mut arguments: Value| {
        arguments["action"] = json!(action);
        let (began, result) = (Instant::now(), ask("tools/call", json!({"name": "omp", "arguments": arguments})));
        times.push((action.to_owned(), began.elapsed().as_secs_f64() * 1e3));
        assert_eq!(result["isError"], false, "{action}: {result}");
        let details = result["_meta"].as_object().and_then(|meta| meta.values().next().cloned());
        details.unwrap_or_default()["session"].take()
    };
    // An owner sees only its own sessions, so each round makes them.
    for _ in 0..3 {
        let steps = [
            Step::subagent("Helper", [Step::hand_back("Helped.")]),
            Step::write("new.txt", &stage.text()),
            Step::say("Done."),
        ];
        let id = act("start", json!({"prompt": script(steps), "isolate": true, "wait": true}))["id"].take();
        for action in ["status", "wait", "diff", "list", "discover", "models"] {
            act(action, if ["status", "wait", "diff"].contains(&action) { json!({"id": id}) } else { json!({}) });
        }
        act("subagent", json!({"id": id, "subagent_id": "Helper"}));
        act("configure", json!({"id": id, "model": "mock/big"}));
        act(
            "send",
            json!({"id": id, "message": format!("{} {}", stage.text(), script([Step::say("…").gated("never")]))}),
        );
        act("cancel", json!({"id": id}));
        let stored = act("close", json!({"id": id}))["ompSessionId"].take();
        act("resume", json!({"omp_session_id": stored}));
        act("start_many", json!({"tasks": vec![stage.task("Hello"); 8]}));
        stage.tidy();
    }
    drop(input);
    server.wait().unwrap();
    medians(times)
}

fn medians(times: Times) -> Times {
    let mut names: Vec<_> = times.iter().map(|(name, _)| name.clone()).collect();
    names.sort();
    names.dedup();
    let of = |name: &String| crate::median(times.iter().filter(|(timed, _)| timed == name).map(|(_, time)| *time));
    names.iter().map(|name| (name.clone(), of(name))).collect()
}

fn acp(stage: &mut Stage) -> Times {
    let (world, mut times) = (stage.world, Times::new());
    let mut note = |name: &str, took: Duration| times.push((name.to_owned(), took.as_secs_f64() * 1e3));
    for _ in 0..3 {
        let began = Instant::now();
        let mut editor = Editor::start(world, &["--approval-mode", "write"]);
        note("initialize", began.elapsed());
        let place = json!({"cwd": world.repo, "mcpServers": []});
        note("new", timed(|| editor.session = editor.call("session/new", place)["sessionId"].take()));
        let id = editor.session.clone();
        editor.prompt("Hello");
        note("prompt", timed(|| editor.prompt(&stage.text())));
        editor.begin(&script([Step::bash("true"), Step::say("Done.")]));
        editor.choose("allow_once");
        editor.result();
        note("list", timed(|| editor.call("session/list", json!({"cwd": world.repo}))));
        note("set_mode", timed(|| editor.call("session/set_mode", json!({"sessionId": id, "modeId": "always-ask"}))));
        let model = json!({"sessionId": id, "configId": "model", "value": "mock/big"});
        note("set_config_option", timed(|| editor.call("session/set_config_option", model)));

        let ours = stage.call("omp.sessions.list", json!({"limit": 1}))["sessions"][0]["id"].take();
        let question = json!({"id": ours, "toolCall": {"toolCallId": "1", "title": "Go on?"}});
        let mut asker = socket(world);
        std::thread::scope(|threads| {
            threads.spawn(|| editor.choose("allow_once"));
            note(
                "a request for permission and its answer",
                timed(|| asker("omp.sessions.requestPermission", question)),
            );
        });
        let gate = stage.fresh_name();
        editor.begin(&script([Step::say("…").gated(&gate)]));
        world.model.reach(&gate);
        note("cancel", timed(|| (editor.cancel(), editor.result())));
        drop(editor);
        stage.tidy();
        let (mut editor, load) =
            (Editor::start(world, &[]), json!({"sessionId": id, "cwd": world.repo, "mcpServers": []}));
        note("load", timed(|| editor.call("session/load", load)));
    }
    medians(times)
}

fn web(stage: &mut Stage) -> Times {
    let visitor = Visitor::log_in(stage.world);
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let pages: &[(&str, Prepare<String>)] = &[
        ("board", &|_| String::new()),
        ("session", &|stage| format!("/tasks/{}", text(&stage.real))),
        ("subagent", &|stage| format!("/tasks/{}/subagent?child=Helper", text(&stage.real))),
        ("diff", &|stage| format!("/tasks/{}", text(&stage.isolated))),
        ("new", &|_| "/new".to_owned()),
        ("history", &|_| "/history".to_owned()),
        ("models", &|stage| (stage.call("omp.models", json!({})), "/models".to_owned()).1),
        ("cost", &|_| "/cost".to_owned()),
    ];
    let show = |name: &str, path: String| {
        let page = visitor.page(&format!("/omp{path}"), if name == "diff" { "data-new" } else { "<h1" });
        assert!(!page.contains("That did not work"), "{path}: {page}");
    };
    let repo = json!(stage.world.repo);
    let forms: &[(&str, Prepare<Value>)] = &[
        ("start", &|stage| json!({"kind": "session", "model": "stand/in", "workspace": repo, "message": stage.text()})),
        ("resume", &|stage| json!({"workspace": repo, "id": stage.stored})),
        ("send", &|stage| json!({"id": stage.settled(stage.task("Hello")), "message": stage.text()})),
        ("configure", &|stage| json!({"id": stage.real, "model": "mock/big"})),
        ("cancel", &|stage| json!({"id": stage.working()})),
        ("close", &|stage| json!({"id": stage.settled(stage.task("Hello"))})),
        ("discard", &|stage| {
            let id = stage.kept();
            json!({"id": id, "confirm": stage.confirmed("omp.worktrees.discard", json!({"id": id}))["confirm"]})
        }),
    ];
    let mut nonce = 0;
    let submit = |action: &str, mut fields: Value| {
        nonce += 1;
        fields["nonce"] = json!(nonce.to_string());
        let fields = fields.as_object().unwrap().iter().map(|(name, value)| (&**name, value.as_str().unwrap()));
        let answer = visitor.submit(action, &Vec::from_iter(fields));
        assert_eq!(answer.status, 200, "{action}: {}", answer.body);
    };
    [time_each(stage, pages, show), time_each(stage, forms, submit)].concat()
}

/// From the key to the frame that shows its result. The other keys each send one operation, like the socket.
fn panel(stage: &mut Stage) -> Times {
    let mut panel = Panel::open(stage.world);
    // A frame holds only the letters that have changed.
    let keys =
        [("move", "j", "", "k"), ("open", "\r", "", "\r"), ("help", "?", "", "q"), ("stored", "d", "tored", "q")];
    let time = |(name, key, shown, back): (&str, &str, &str, &str)| {
        (name.to_owned(), sample(|| (panel.press(key, shown), panel.press(back, "")).0))
    };
    keys.map(time).into()
}
