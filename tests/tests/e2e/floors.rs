//! A token with a floor and no owner, in sessions that others have started.

use lemon_omp_actors::api::{Class, Event, OPERATIONS, Scope};
use lemon_omp_actors::{Events, Handle, Supervisor};

use crate::owners::{call, params};
use crate::prelude::*;

/// They name a session, are not mere reads, and give it no work. A new operation is refused until it is listed here.
const HARMLESS: [&str; 11] = [
    "omp.sessions.cancel",
    "omp.sessions.close",
    "omp.sessions.rename",
    "omp.sessions.say",
    "omp.sessions.bundle",
    "omp.sessions.readBundle",
    "omp.sessions.merge",
    "omp.worktrees.discard",
    "omp.client.answer",
    // The last two carry the floor with them, and are tried on their own.
    "omp.scripts.render",
    "omp.sessions.setMode",
];

async fn with_floor(operator: &Handle) -> Handle {
    let token = json!({"name": "ci", "minApprovalMode": "always-ask", "scopes": Scope::ALL, "folders": ["anywhere"]});
    let token = call(operator, "omp.tokens.create", &token).await.unwrap();
    operator.with_token(token["token"].as_str().unwrap()).await.unwrap()
}

async fn start(handle: &Handle, world: &World, mode: &str, step: Step) -> Value {
    let task = json!({"cwd": world.repo, "prompt": script([step]), "approvalMode": mode});
    call(handle, "omp.sessions.start", &task).await.unwrap()["session"]["id"].take()
}

async fn wait(handle: &Handle, id: &Value) {
    call(handle, "omp.sessions.wait", &json!({"ids": [id]})).await.unwrap();
}

async fn next_approval(events: &mut Events) -> Value {
    loop {
        let event = tokio::time::timeout(PATIENCE, events.next()).await.expect("a call asks for approval");
        if let Event::ApprovalRequested(request) = event {
            return json!(request.approval_id);
        }
    }
}

#[tokio::test]
async fn no_operation_gives_work_to_a_session_that_is_looser_than_the_callers_floor() {
    let world = World::default().with_init(
        r#"(define (handle method params) (operation "omp.sessions.callTool" params))
           (define (render-event event) (call-tool 'bash (hash 'command "touch ran")) event)"#,
    );
    let mut config = world.config();
    config.script_host = Some(built("lemon-omp"));
    let supervisor = Supervisor::start(config).await.unwrap();
    let operator = supervisor.operator();
    let token = with_floor(&operator).await;
    let id = start(&operator, &world, "yolo", Step::say("Idle.")).await;
    wait(&operator, &id).await;

    let targets = json!({"id": id, "messages": [], "toolCall": {}, "events": []});
    let gives_work = |method, scope| scope != Some(Scope::Read) && !HARMLESS.contains(&method);
    let mut refused = Vec::new();
    for spec in OPERATIONS.iter().filter(|spec| gives_work(spec.method, spec.scope)) {
        let params = params(spec, &targets, true);
        if params["id"] == id {
            let refusal = call(&token, spec.method, &params).await.expect_err(spec.method);
            assert_eq!(refusal.class, Class::Forbidden, "{}: {refusal}", spec.method);
            assert!(refusal.message.contains("your floor") && refusal.details.hint.is_some(), "{refusal:?}");
            refused.push(spec.method);
        }
    }
    assert!(refused.contains(&"omp.sessions.callTool") && refused.contains(&"omp.scripts.eval"), "{refused:?}");

    let bash = json!({"id": id, "name": "bash", "arguments": {"command": "touch ran"}});
    let by_other_ways = [
        ("omp.scripts.handle", json!({"method": "_run", "params": bash})),
        ("omp.scripts.render", json!({"id": id, "events": [{"type": "text"}]})),
        ("omp.sessions.start", json!({"cwd": world.repo, "prompt": "/eval 1"})),
    ];
    for (method, params) in &by_other_ways {
        let answer = call(&token, method, params).await;
        assert!(answer.as_ref().is_err_and(|refusal| refusal.message.contains("your floor")), "{method}: {answer:?}");
    }
    assert!(!world.repo.join("ran").exists());
    call(&operator, by_other_ways[0].0, &by_other_ways[0].1).await.unwrap();
    assert!(world.repo.join("ran").exists());

    let closed = call(&token, "omp.sessions.close", &json!({"id": id})).await.unwrap();
    let again = json!({"cwd": world.repo, "ompSessionId": closed["session"]["ompSessionId"], "approvalMode": "yolo"});
    for method in ["omp.sessions.resume", "omp.client.open"] {
        let session = call(&token, method, &again).await.unwrap()["session"].take();
        assert_eq!(session["approvalMode"], "always-ask", "{method}");
        call(&token, "omp.sessions.close", &json!({"id": session["id"]})).await.unwrap();
    }
    supervisor.shutdown().await.unwrap();
}

#[test]
fn what_a_script_does_for_a_callers_prompt_is_bound_by_its_floor() {
    let mut world = World::default();
    let spawn =
        format!("(operation \"omp.sessions.start\" (hash 'cwd {:?} 'prompt text 'approvalMode \"yolo\"))", world.repo);
    world.write(
        world.state.join("init.scm"),
        format!("(define-command (spawn text) \"Start another\" {spawn} \"Started\")"),
    );
    let url = format!("ws://{}", world.listen());
    let token = world.token("ci", &["--min-approval-mode", "always-ask"]);
    let world = world.with("LEMON_OMP_URL", url).with("LEMON_OMP_TOKEN", token);
    world.cli(&["run", "/spawn Hello"]).ok().says("Started");
    let open = world.json(&["list"]).ok().json()["sessions"].take();
    assert_eq!(open[0]["approvalMode"], "always-ask");
}

#[tokio::test]
async fn nobody_loosens_a_mode_under_the_work_of_a_caller_with_a_floor() {
    let world = World::default();
    let supervisor = Supervisor::start(world.config()).await.unwrap();
    let operator = supervisor.operator();
    let (token, mut events) = (with_floor(&operator).await, operator.events());
    let id = start(&operator, &world, "write", Step::bash("true")).await;
    let set_mode = async |handle: &Handle, mode: &str| {
        call(handle, "omp.sessions.setMode", &json!({"id": id, "approvalMode": mode})).await
    };
    let resolve = async |approval: &Value, decision: &str| {
        call(&token, "exec.approval.resolve", &json!({"approvalId": approval, "decision": decision})).await
    };

    let approval = next_approval(&mut events).await;
    for lasting in ["approve_session", "approve_agent", "approve_global"] {
        assert_eq!(resolve(&approval, lasting).await.unwrap_err().class, Class::Forbidden);
    }
    set_mode(&token, "always-ask").await.unwrap();
    let follow_up = json!({"id": id, "message": script([Step::bash("touch ran")]), "mode": "followUp"});
    call(&token, "omp.sessions.send", &follow_up).await.unwrap();
    assert!(set_mode(&operator, "yolo").await.unwrap_err().message.contains("token ci"));
    resolve(&approval, "approve_once").await.unwrap();
    resolve(&next_approval(&mut events).await, "deny").await.unwrap();
    wait(&operator, &id).await;
    assert!(!world.repo.join("ran").exists());

    let aside = json!({"id": id, "messages": [{"role": "user", "content": "An aside."}]});
    call(&token, "omp.sessions.append", &aside).await.unwrap();
    set_mode(&operator, "yolo").await.unwrap_err();
    call(&operator, "omp.sessions.send", &json!({"id": id, "message": script([Step::say("Read.")])})).await.unwrap();
    wait(&operator, &id).await;
    set_mode(&operator, "yolo").await.unwrap();
    supervisor.shutdown().await.unwrap();
}

#[tokio::test]
async fn a_caller_with_a_floor_gives_no_check_and_no_work_to_a_looser_task() {
    let world = World::default();
    let mut config = world.config();
    config.omp = built("examples/stand-in");
    let supervisor = Supervisor::start(config).await.unwrap();
    let operator = supervisor.operator();
    let token = with_floor(&operator).await;
    let add = async |handle: &Handle, name: &str, check: Option<&str>| {
        let task = json!({"cwd": world.repo, "prompt": "Hello", "approvalMode": "yolo", "name": name, "check": check});
        call(handle, "omp.tasks.add", &json!({"tasks": [task]})).await
    };
    assert!(add(&token, "checked", Some("touch ran")).await.unwrap_err().message.contains("your floor"));
    add(&token, "bound", None).await.unwrap();
    add(&operator, "loose", None).await.unwrap();
    let ended = call(&operator, "omp.sessions.wait", &json!({"ids": ["bound", "loose"]})).await.unwrap();
    assert_eq!([0, 1].map(|index| &ended["sessions"][index]["approvalMode"]), ["always-ask", "yolo"]);

    let work = [
        ("omp.tasks.send", json!({"id": "loose", "message": "More"})),
        ("omp.tasks.retry", json!({"ids": ["loose"]})),
        ("omp.tasks.retry", json!({"failed": true})),
    ];
    for (method, params) in &work {
        assert_eq!(call(&token, method, params).await.unwrap_err().class, Class::Forbidden, "{method}");
    }
    call(&token, "omp.tasks.retry", &json!({"ids": ["bound"]})).await.unwrap();
    supervisor.shutdown().await.unwrap();
}
