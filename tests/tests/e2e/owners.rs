//! Every operation in the table, tried by a stranger and with each scope missing.
//!
//! Parameters are made from each operation's schema, so a new operation is covered as it is declared.

use std::collections::BTreeSet;

use futures_util::FutureExt;
use lemon_omp_actors::api::{Area, Class, Event, OPERATIONS, Result, Scope, Spec};
use lemon_omp_actors::{Events, Handle, Supervisor};
use schemars::generate::SchemaSettings;

use crate::prelude::*;

const SECRET: &str = "Xyzzy";

pub async fn call(handle: &Handle, method: &str, params: &Value) -> Result<Value> {
    let answer = handle.call_json(method, &serde_json::value::to_raw_value(params).unwrap()).await?;
    Ok(serde_json::from_str(answer.get()).unwrap())
}

/// Keys that `targets` names get its values, and other required ones any value of their type.
fn fill(schema: &Value, targets: &Value, with_optional: bool) -> Value {
    if let Some(choice) = schema["enum"].get(0) {
        return choice.clone();
    }
    match schema["type"].as_str().unwrap_or_else(|| panic!("no sample for {schema}")) {
        "array" => json!([fill(&schema["items"], targets, with_optional)]),
        "integer" | "number" => json!(1),
        "boolean" => json!(false),
        "string" => json!("sample"),
        _ => {
            let is_required =
                |name: &String| schema["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
            let field = |(name, field): (&String, &Value)| match targets.get(name) {
                Some(target) if with_optional || is_required(name) => Some((name.clone(), target.clone())),
                _ => is_required(name).then(|| (name.clone(), fill(field, targets, with_optional))),
            };
            Value::Object(schema["properties"].as_object().into_iter().flatten().filter_map(field).collect())
        }
    }
}

pub fn params(spec: &Spec, targets: &Value, with_optional: bool) -> Value {
    let mut generator = SchemaSettings::default().with(|settings| settings.inline_subschemas = true).into_generator();
    fill((spec.params)(&mut generator).as_value(), targets, with_optional)
}

async fn next_approval(events: &mut Events, heard: &mut BTreeSet<&str>) -> Value {
    loop {
        let event = events.next().await;
        heard.insert(event.name());
        if let Event::ApprovalRequested(request) = event {
            return json!(request.approval_id);
        }
    }
}

#[tokio::test]
async fn no_operation_and_no_event_crosses_from_one_owner_to_another_and_each_needs_its_scope() {
    let world = World::default();
    let mut config = world.config();
    config.limits.max_sessions = 16;
    let supervisor = Supervisor::start(config).await.unwrap();
    let operator = supervisor.operator().bound_to(vec![Area::anywhere()]).await.unwrap();
    let victim = operator.for_owner(&"chat/1".parse().unwrap()).unwrap();
    let token = call(&operator, "omp.tokens.create", &json!({"name": "bot", "owner": "cha", "folders": ["anywhere"]}))
        .await
        .unwrap();
    let strangers = [
        operator.sharing_history().for_owner(&"chat".parse().unwrap()).unwrap(),
        operator.with_token(token["token"].as_str().unwrap()).await.unwrap(),
    ];
    let mut deaf: Vec<_> = strangers.iter().chain([&victim.with_scopes(&[Scope::Write])]).map(Handle::events).collect();
    let (mut events, mut heard) = (victim.events(), BTreeSet::new());

    // An ended session with history and a kept, merged worktree; and an open one with a grant and a pending approval.
    let start = |steps: Vec<Step>| json!({"cwd": world.repo, "prompt": format!("{SECRET} {}", script(steps)), "isolate": true, "approvalMode": "write"});
    let ended = call(&victim, "omp.sessions.start", &start(vec![Step::write(SECRET, ""), Step::say(SECRET)]))
        .await
        .unwrap()["session"]
        .take();
    for method in ["wait", "close", "merge"] {
        call(&victim, &format!("omp.sessions.{method}"), &json!({"id": ended["id"], "ids": [ended["id"]]}))
            .await
            .unwrap();
    }
    // And a task that is ready to land.
    let work = format!("{SECRET} {}", script([Step::write("task.txt", SECRET), Step::say(SECRET)]));
    let task = json!({"cwd": world.repo, "prompt": work, "name": "mine", "check": format!("echo {SECRET}")});
    call(&victim, "omp.tasks.add", &json!({"tasks": [task]})).await.unwrap();
    let task = call(&victim, "omp.sessions.wait", &json!({"ids": ["mine"]})).await.unwrap()["sessions"][0].take();
    let calls = vec![Step::bash(&format!("echo {SECRET}")), Step::bash(&format!("touch {SECRET}-ran"))];
    let open = call(&victim, "omp.sessions.start", &start(calls)).await.unwrap()["session"].take();
    let granted = json!({"approvalId": next_approval(&mut events, &mut heard).await, "decision": "approve_agent"});
    call(&victim, "exec.approval.resolve", &granted).await.unwrap();
    let approval = next_approval(&mut events, &mut heard).await;
    let grant = call(&victim, "exec.approvals.get", &json!({})).await.unwrap()["approvals"][0]["id"].take();
    assert_eq!(heard, BTreeSet::from(Event::NAMES));
    assert!(deaf.iter_mut().all(|events| events.next().now_or_never().is_none()));

    let victims_world = async || {
        let mut seen = Vec::new();
        for method in ["omp.sessions.list", "exec.approvals.get", "omp.worktrees.list", "omp.tasks.review"] {
            seen.push(call(&victim, method, &json!({})).await.unwrap().to_string());
        }
        assert!(seen.iter().all(|answer| answer.contains(SECRET)), "the owner itself sees it");
        seen.split_off(1)
    };
    let before = victims_world().await;
    for (session, spec, with_optional) in [&open, &ended, &task]
        .iter()
        .flat_map(|session| OPERATIONS.iter().flat_map(move |spec| [(session, spec, false), (session, spec, true)]))
    {
        // A missing folder keeps a stranger's own starts from succeeding, except where the folder is the way in.
        let starts = spec.method.contains("start")
            || spec.method == "omp.tasks.add"
            || (spec.method == "omp.client.open" && !with_optional);
        let cwd = if starts { json!("/nowhere") } else { json!(world.repo) };
        // These two take a folder only in place of ids.
        let cwd = if ["omp.tasks.land", "omp.tasks.retry"].contains(&spec.method) { Value::Null } else { cwd };
        let targets = json!({
            "id": session["id"], "ids": [session["id"]], "before": session["id"], "ompSessionId": session["ompSessionId"],
            "approvalId": approval, "grantId": grant, "cwd": cwd, "timeoutMs": 1, "messages": [], "toolCall": {}, "events": [],
            "file": "/nowhere/backup",
        });
        let params = params(spec, &targets, with_optional);
        let sent = params.to_string();
        let marks = [&open, &ended, &task].into_iter().flat_map(|session| [&session["id"], &session["ompSessionId"]]);
        let marks: Vec<_> = marks.chain([&approval, &grant]).map(|mark| mark.as_str().unwrap()).collect();
        let is_operators_alone = matches!(spec.scope, Some(Scope::Admin | Scope::Publish));
        for stranger in &strangers {
            let answer = call(stranger, spec.method, &params).await;
            if !is_operators_alone && marks.iter().any(|mark| sent.contains(mark)) {
                assert_eq!(
                    answer.as_ref().map_err(|error| error.class),
                    Err(Class::NotFound),
                    "{} {sent}",
                    spec.method
                );
            }
            let said = format!("{answer:?}");
            let leaked = marks.iter().chain([&SECRET]).find(|mark| said.contains(**mark) && !sent.contains(**mark));
            assert_eq!(leaked, None, "{}: {said}", spec.method);
            assert!(!is_operators_alone || answer.unwrap_err().class == Class::Forbidden, "{}: {said}", spec.method);
        }
        if let Some(needed) = spec.scope {
            let others: Vec<_> = Scope::ALL.into_iter().filter(|scope| *scope != needed).collect();
            let refusal = call(&operator.with_scopes(&others), spec.method, &params).await.unwrap_err();
            assert_eq!(refusal.class, Class::Forbidden, "{}: {refusal}", spec.method);
        }
    }
    for stranger in &strangers {
        let by_name = call(stranger, "omp.tasks.get", &json!({"id": "mine"})).await;
        assert_eq!(by_name.unwrap_err().class, Class::NotFound);
        let follower = json!({"tasks": [{"cwd": world.repo, "prompt": "Hello", "after": [task["id"]]}]});
        assert_eq!(
            call(stranger, "omp.tasks.add", &follower).await.unwrap_err().details.field.as_deref(),
            Some("after")
        );
        assert_eq!(call(stranger, "omp.tasks.land", &json!({"ready": true})).await.unwrap(), json!({"tasks": []}));
    }
    assert_eq!(victims_world().await, before);
    assert_eq!(
        call(&strangers[0], "omp.sessions.get", &json!({"id": "omp_"})).await.unwrap_err().class,
        Class::NotFound
    );
    assert_eq!(victim.for_owner(&"other".parse().unwrap()).err().unwrap().class, Class::Forbidden);
    supervisor.shutdown().await.unwrap();
}
