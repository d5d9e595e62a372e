//! A confined worker has no key, and each request that it causes is in the ledger.

use lemon_omp_protocol::api::LimitKind;
use lemon_omp_protocol::api::results::CostReport;

use crate::prelude::*;

const KEY: &str = "sk-canary-of-the-provider";
const HEADER: &str = "canary-in-a-header";
const QUICK_RETRIES: &str = "retry: {baseDelayMs: 1, modelFallback: false}\n";
/// A call as any program in the sandbox can make it.
const CURL: &str = r#"curl -s -d '{"provider":"mock","model":"big","prompt":{"messages":[{"role":"user","content":"Hi"}]},
    "options":{"headers":{"authorization":"smuggled"},"apiKey":"smuggled"}}' "$LEMON_OMP_MODELS/call""#;

fn confined() -> World {
    World::default().with_sandbox(SandboxLevel::Full)
}

fn edit_providers(world: &World, edit: impl FnOnce(&mut Value)) {
    let file = world.home.join(".omp/agent/models.yml");
    let mut models: Value = serde_json::from_str(&world.read(&file)).unwrap();
    edit(&mut models["providers"]);
    world.write(file, models.to_string());
}

/// It has the models of `mock`.
fn add_provider(world: &World, name: &str, format: Format) {
    edit_providers(world, |providers| {
        let mut provider = providers["mock"].clone();
        provider["api"] = format.api().into();
        provider["auth"] = "apiKey".into();
        providers[name] = provider;
    });
}

fn served(world: &World) -> Vec<ModelRequest> {
    world.model.calls().into_iter().filter(|call| !call.failed).collect()
}

fn ledger(world: &World) -> CostReport {
    serde_json::from_value(world.json(&["cost"]).ok().json()).unwrap()
}

/// The agent of each row, in order.
fn agents(world: &World) -> Vec<Option<String>> {
    let ledger = rusqlite::Connection::open(world.state.join("ledger.db")).unwrap();
    let mut rows = ledger.prepare("SELECT agent FROM calls ORDER BY at, number").unwrap();
    rows.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

fn run_extension(world: &World, source: &str) {
    world.write(world.home.join("once.ts"), source);
    world.sh("omp --mode rpc --no-session --no-extensions --extension ~/once.ts </dev/null >/dev/null");
}

fn gateways(world: &World) -> Vec<Process> {
    world.daemon().descendants().into_iter().filter(Process::is_gateway).collect()
}

#[test]
fn the_ledger_equals_the_requests_in_each_format_through_retries_cuts_compaction_and_a_nested_omp() {
    const LARGE: u64 = 70_000;
    let world = confined();
    world.omp_settings(&format!(
        "{QUICK_RETRIES}compaction: {{thresholdTokens: 50000, keepRecentTokens: 1, methodOrder: [soft], autoContinue: false}}\n"
    ));
    for format in Format::ALL {
        add_provider(&world, format.api(), format);
    }
    world.write("nested", script([Step::say("From inside.")]));
    let id = world.run(&["--keep"], [Step::say("Ready.")]).id;

    for format in Format::ALL {
        let model = format!("{}/big", format.api());
        let before = served(&world).len();
        world.cli(&["configure", &id, "--model", &model]).ok();
        let nested = Step::bash(&format!("omp -p --model {model} \"$(cat nested)\" > said </dev/null"));
        let steps = [
            Step { status: Some(500), fails: Some(Fails::Times(2)), cuts: Some(2), ..nested },
            Step { input_tokens: Some(LARGE), ..Step::say("That was long.") },
        ];
        assert_eq!(world.tell(&id, &script(steps)).result.as_deref(), Some("That was long."), "{format:?}");
        assert_eq!(world.sh("cat said; rm said"), "From inside.");

        let requests = served(&world).split_off(before);
        let cut = requests.iter().filter(|request| request.was_cut).count();
        let summaries = requests.iter().filter(|request| request.body["tools"].is_null()).count();
        assert!(cut == 2 && summaries > 0, "{format:?} had {cut} cuts and {summaries} summaries");
        assert!(requests.iter().all(|request| request.format == format));
        let row = ledger(&world).rows.into_iter().find(|row| row.key == model).unwrap();
        assert_eq!(row.calls, requests.len() as u64, "{format:?}");
        let reported = (requests.len() - cut) as u64 * TOKENS_PER_CALL + LARGE - 1000;
        assert_eq!(row.usage.total_tokens - row.usage.estimated_tokens, reported, "{format:?}");
        assert!(row.usage.estimated_tokens >= 2 * 1000, "{format:?}: {:?}", row.usage);
    }
    assert_eq!(world.show(&id).usage, ledger(&world).usage);
    assert_eq!(agents(&world).iter().filter(|agent| agent.as_deref() == Some("(nested omp)")).count(), 3);
    world.cli(&["cost"]).ok().says("~$");
}

#[test]
fn no_key_is_inside_and_a_shell_that_calls_the_model_is_held_to_the_budget() {
    const SCRIPTS_KEY: &str = "sk-canary-of-the-script";
    let init = format!(r#"(set! model "scripted/big") (set! api-key "{SCRIPTS_KEY}")"#);
    let world = confined().with_init(&init).with("MOCK_KEY", KEY);
    add_provider(&world, "scripted", Format::ChatCompletions);
    edit_providers(&world, |providers| {
        providers["mock"]["apiKey"] = "MOCK_KEY".into();
        providers["mock"]["headers"] = json!({"x-team": HEADER});
    });
    let refusal = Step { message: Some(format!("Bad key {KEY} of {HEADER}")), ..Step::fail(400) };
    world.model.assign("Refuse", [refusal]);
    let look_around = format!(
        "{{ cat /proc/*/environ /proc/*/cmdline; find ~ /tmp -type f -size -2000k ! -name seen -exec cat {{}} +; \
         curl -s $LEMON_OMP_MODELS/models; {}; curl -s ${{LEMON_OMP_MODELS%/*}}/guess/models; }} | tr -d '\\0' > seen",
        CURL.replace("Hi", "Refuse")
    );
    world.write("look-around", look_around);
    world.write("spend", format!("for _ in $(seq 20); do {CURL}; done"));
    let steps = [Step::bash("sh look-around"), Step::subagent("Child", [Step::hand_back("Yes.")]), Step::say("Seen.")];
    let id = world.run(&["--keep", "--max-tokens", "11000"], steps).id;

    let seen = String::from_utf8_lossy(&std::fs::read(world.repo.join("seen")).unwrap()).into_owned();
    for expected in ["LEMON_OMP_MODELS=", "vendor/free", "Bad key [key] of [key]", "Only $LEMON_OMP_MODELS"] {
        assert!(seen.contains(expected), "the worker did not see {expected:?}");
    }
    for secret in [KEY, HEADER, SCRIPTS_KEY] {
        assert!(!seen.contains(secret), "the worker saw {secret}");
    }
    assert_eq!(world.model.calls()[0].authorization, format!("Bearer {SCRIPTS_KEY}"));

    let stopped = world.tell(&id, &script([Step::bash("sh spend"), Step::say("Too late.")]));
    assert_eq!(stopped.limit, Some(LimitKind::Tokens));
    assert_eq!(served(&world).len(), 10);
    assert_paid_for(&stopped, 10);
    assert_eq!(world.model.last_call().authorization, format!("Bearer {KEY}"));
    let agents = agents(&world);
    assert_eq!((agents[0].as_deref(), agents[9].as_deref()), (None, Some("(other)")));
    assert!(agents.iter().flatten().any(|agent| agent.contains("Child")), "{agents:?}");
}

#[test]
fn a_call_names_nothing_for_the_provider_to_fetch_and_only_its_images_have_a_flat_price() {
    const OUTSIDE: &str = "https://outside.invalid/";
    const LETTERS: usize = 400_000;
    let world = confined();
    for format in Format::ALL {
        add_provider(&world, format.api(), format);
        edit_providers(&world, |providers| providers[format.api()]["models"][0]["input"] = json!(["text", "image"]));
    }
    let prompt = script([Step { omits_usage: true, ..Step::say("Seen.") }]);
    let image = json!({"type": "image", "mimeType": "image/png", "data": "A".repeat(LETTERS), "url": OUTSIDE});
    let content = json!([{"type": "text", "text": prompt}, {"type": "text", "text": "B".repeat(LETTERS)}, image]);
    let item = json!({"type": "message", "role": "user", "content": [{"type": "input_file", "file_url": OUTSIDE}]});
    for format in Format::ALL {
        let payload = json!({"type": "openaiResponsesHistory", "provider": format.api(), "items": [item]});
        let thinking = json!({"type": "thinking", "thinking": "Hm", "thinkingSignature": item.to_string()});
        let messages = json!([
            {"role": "user", "content": "Hi", "providerPayload": payload},
            {"role": "assistant", "content": [thinking, {"type": "text", "text": "Yes?"}], "stopReason": "stop",
             "api": format.api(), "provider": format.api(), "model": "big"},
            {"role": "user", "content": content},
        ]);
        let options = json!({"fallbacks": [{"model": OUTSIDE}], "anthropicCompaction": {"instructions": OUTSIDE}});
        let call =
            json!({"provider": format.api(), "model": "big", "prompt": {"messages": messages}, "options": options});
        world.write(format!("{}.call", format.api()), call.to_string());
    }
    let send_all = Step::bash("for call in *.call; do curl -s -d @$call $LEMON_OMP_MODELS/call; done > answers");
    world.run(&[], [send_all, Step::say("Sent.")]);

    let requests: Vec<_> = served(&world).iter().map(|request| request.body.to_string()).collect();
    assert_eq!(requests.iter().filter(|body| body.contains("AAAAAAAA")).count(), 3, "{}", world.read("answers"));
    assert!(!requests.iter().any(|body| body.contains(OUTSIDE)));
    for row in ledger(&world).rows.into_iter().filter(|row| row.key != "mock/big") {
        assert!((101_500..103_000).contains(&row.usage.estimated_tokens), "{}: {:?}", row.key, row.usage);
    }
}

#[test]
fn a_call_is_counted_though_the_gateway_or_the_worker_is_killed_in_the_middle_of_it() {
    let world = confined();
    world.omp_settings(QUICK_RETRIES);
    let id = world.start(&[], [Step::bash("true").gated("first"), Step::stream(400).gated("never")]);
    world.model.reach("first");
    gateways(&world)[0].signal(Signal::SIGKILL);
    eventually("omp tries again", || (served(&world).len() == 2).then_some(()));
    world.model.open("first");
    world.model.reach("never");
    world.until(&id, |session| session.last_text.as_ref().is_some_and(|text| text.contains("w399")));

    world.daemon().descendants().into_iter().find(Process::is_worker).unwrap().signal(Signal::SIGKILL);
    let ended = world.until(&id, |session| session.ended_at.is_some());
    let report = ledger(&world);
    assert_eq!((report.calls, report.usage), (3, ended.usage));
    assert_eq!(report.usage.total_tokens - report.usage.estimated_tokens, TOKENS_PER_CALL);
    assert!(report.usage.output > 100 + 400, "{:?}", report.usage);

    // The next session has what the user has added since, and finds it by a short name.
    add_provider(&world, "later", Format::Responses);
    edit_providers(&world, |providers| providers["later"]["models"][0]["id"] = "sonnet-of-ours:7b".into());
    let later = world.run(&["--model", "ours:7b"], [Step { omits_usage: true, ..Step::say("Found.") }]);
    assert_eq!(later.model.as_deref(), Some("later/sonnet-of-ours:7b"));
    assert!(later.usage.total_tokens > 0 && later.usage.estimated_tokens == later.usage.total_tokens);

    let gateways = gateways(&world);
    world.cli(&["stop"]).ok();
    assert!(!gateways.is_empty() && !gateways.iter().any(Process::is_alive));
}

#[test]
fn four_workers_share_one_refresh_of_a_log_in_whose_calls_count_towards_no_dollar_limit() {
    let world = confined().with("LEMON_OMP_DAILY_COST", "0.001").with("LEMON_OMP_MAX_SESSIONS", "5");
    let url = world.model.url();
    let provider = format!(
        r#"export default (pi) => pi.registerProvider("club", {{
            baseUrl: "{url}", api: "openai-completions",
            models: [{{id: "plan", name: "plan", reasoning: false, input: ["text"], contextWindow: 200000, maxTokens: 8000,
                       cost: {{input: 3, output: 15, cacheRead: 0, cacheWrite: 0}}}}],
            oauth: {{name: "Club", login() {{}}, async refreshToken({{refresh}}) {{
                if (refresh === "stuck") throw new Error("the club is closed");
                const response = await fetch("{url}/oauth/token", {{method: "POST", body: refresh}});
                return {{...(await response.json()), expires: Date.now() + 3600_000}};
            }}}},
        }});"#
    );
    world.write(world.home.join(".omp/agent/extensions/of-the-club.ts"), provider);
    // The gateway runs before the log-in.
    world.run(&["--keep", "--model", "mock/vendor/free"], [Step::say("Hello.")]);
    let log_in = r#"export default async ({pi}) =>
        (await pi.discoverAuthStorage()).set("club", {type: "oauth", access: "stale", refresh: "refresh-0", expires: 1});"#;
    run_extension(&world, log_in);

    let prompt = script([Step::bash("true"), Step::say("Done.")]);
    let arguments = ["run", "--json", "--isolate", "--max-cost", "0.001", "--model", "club/plan", &prompt];
    let terminals = ["1", "2", "3", "4"].map(|pane| world.command(&arguments).env("TMUX_PANE", pane).spawn().unwrap());
    for terminal in terminals {
        let usage = Ran::from(terminal).ok().session().usage;
        assert_eq!((usage.subscription_tokens, usage.cost), (2 * TOKENS_PER_CALL, Dollars::default()));
    }
    assert_eq!((world.model.refreshes(), gateways(&world).len()), (1, 1));
    assert!(world.model.calls()[1..].iter().all(|call| call.authorization == "Bearer access-token-1"));
    world.cli(&["cost"]).ok().says("8,800  subscription");

    // omp takes a key in the place of a log-in that it cannot refresh.
    let with_key = r#"export default async ({pi}) => (await pi.discoverAuthStorage()).set("club",
        [{type: "oauth", access: "stale", refresh: "stuck", expires: 1}, {type: "api_key", key: "paid-for"}]);"#;
    run_extension(&world, with_key);
    let billed = world.run(&["--model", "club/plan"], [Step::say("Done.")]);
    assert_eq!(world.model.last_call().authorization, "Bearer paid-for");
    assert_paid_for(&billed, 1);
}
