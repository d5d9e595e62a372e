//! Every operation through every interface that takes them all, at the usual size and at ten times that.

use std::rc::Rc;
use std::time::Instant;

use lemon_omp_actors::Supervisor;
use lemon_omp_protocol::api::OPERATIONS;
use lemon_omp_tests::{Wire, World, built, http};
use serde_json::value::to_raw_value;
use serde_json::{Value, json};

use crate::stage::{CASES, Case, Invoke, Stage};
use crate::{figure, sample};

/// These need a second party or end the daemon, so `front-ends` times them.
const ELSEWHERE: [&str; 5] =
    ["omp.sessions.request", "omp.sessions.requestPermission", "omp.client.answer", "omp.shutdown", "omp.restart"];
const INTERFACES: [&str; 6] = ["Rust", "socket", "WebSocket", "HTTP", "CLI", "Lisp"];

pub fn run() {
    let is_timed = |method| ELSEWHERE.contains(&method) || CASES.iter().any(|(timed, _)| *timed == method);
    assert_eq!(OPERATIONS.iter().map(|spec| spec.method).find(|method| !is_timed(method)), None);
    let [usual, large] = [1, 10].map(|scale| [vec![embedded(scale)], served(scale)].concat());
    println!("\n| ms, usual / ten times | {} |\n|---|{}", INTERFACES.join(" | "), "---|".repeat(INTERFACES.len()));
    for (row, (method, _)) in CASES.iter().enumerate() {
        let cell = |column: usize| match (usual[column][row], large[column][row]) {
            (Some(usual), Some(large)) => format!("{} / {}", figure(usual), figure(large)),
            _ => String::new(),
        };
        println!(
            "| `{}` | {} |",
            method.trim_start_matches("omp."),
            (0..INTERFACES.len()).map(cell).collect::<Vec<_>>().join(" | ")
        );
    }
}

fn column(stage: &mut Stage, call: &mut Invoke, skipped: &str) -> Vec<Option<f64>> {
    let time = |(method, prepare): &Case| {
        (!method.starts_with(skipped)).then(|| {
            sample(|| {
                let (params, began) = (prepare(stage), Instant::now());
                call(method, params);
                let took = began.elapsed();
                stage.tidy();
                took
            })
        })
    };
    CASES.iter().map(time).collect()
}

fn embedded(scale: usize) -> Vec<Option<f64>> {
    let world = World::default().with_stand_in();
    let mut config = world.config();
    config.omp = world.environment["LEMON_OMP_BIN"].clone().into();
    (config.limits.max_sessions, config.script_host) = (100, Some(built("lemon-omp")));
    let runtime = Rc::new(tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap());
    let supervisor = runtime.block_on(Supervisor::start(config)).unwrap();
    let caller = || -> Invoke {
        let (runtime, omp) = (runtime.clone(), supervisor.operator().as_new_client());
        Box::new(move |method, params| {
            let answer = runtime.block_on(omp.call_json(method, &to_raw_value(&params).unwrap()));
            answer.map_or_else(|error| refused(method, &json!(error).to_string()), |answer| answer.get().to_owned())
        })
    };
    let times = column(&mut Stage::new(&world, caller(), scale), &mut caller(), "none");
    runtime.block_on(supervisor.shutdown()).unwrap();
    times
}

fn refused(method: &str, error: &str) -> String {
    assert!(method == "omp.sessions.close" && error.contains("OMP_SESSION_NOT_RUNNING"), "{method}: {error}");
    "{}".to_owned()
}

fn over(mut wire: Wire) -> Invoke<'static> {
    Box::new(move |method, params| {
        wire.request(method, params);
        let answer = wire.read_text().unwrap();
        match answer.split_once(r#""ok":true,"payload":"#) {
            Some((_, payload)) => payload[..payload.len() - 1].to_owned(),
            None => refused(method, &answer),
        }
    })
}

pub fn socket(world: &World) -> Invoke<'static> {
    world.cli(&["status"]).ok();
    over(Wire::open(&world.socket()).connect(json!({"events": false})))
}

fn lisp(value: &Value) -> String {
    match value {
        Value::Object(fields) => format!(
            "(hash{})",
            fields.iter().map(|(key, value)| format!(" '{key} {}", lisp(value))).collect::<String>()
        ),
        Value::Array(items) => {
            format!("(list{})", items.iter().map(|item| format!(" {}", lisp(item))).collect::<String>())
        }
        Value::Bool(truth) => format!("#{truth}"),
        other => other.to_string(),
    }
}

fn served(scale: usize) -> Vec<Vec<Option<f64>>> {
    let mut world = World::default().with_stand_in().with("LEMON_OMP_MAX_SESSIONS", "100");
    let address = world.listen();
    let token = world.token("bench", &["--scope", "read,write,approvals,admin", "--anywhere"]);
    let (bearer, mut repl) = (format!("Authorization: Bearer {token}"), socket(&world));
    let mut interfaces: [(Invoke, _); 5] = [
        (socket(&world), "none"),
        (over(Wire::open_websocket(&address).connect(json!({"auth": {"token": token}, "events": false}))), "none"),
        (
            Box::new(|method, params| {
                let answer = http(&address, &format!("POST /rpc/{method}"), &[&bearer], &params.to_string());
                assert_eq!(answer.status, 200, "{method}: {}", answer.body);
                answer.body
            }),
            "none",
        ),
        (Box::new(|method, params| world.cli(&["call", method, &params.to_string()]).ok().stdout), "none"),
        (
            Box::new(|method, params| {
                let answer = repl(
                    "omp.scripts.eval",
                    json!({"code": format!("(begin (operation {method:?} {}) 1)", lisp(&params))}),
                );
                assert!(answer.contains(r#""error":null"#), "{method}: {answer}");
                answer
            }),
            "omp.scripts.",
        ),
    ];
    let mut stage = Stage::new(&world, socket(&world), scale);
    interfaces.iter_mut().map(|(call, skipped)| column(&mut stage, call, skipped)).collect()
}
