//! The extension points, against real omp.

use crate::prelude::*;

#[test]
fn advice_on_a_live_session_runs_in_order_and_can_be_replaced_and_removed() {
    let world = World::default();
    let id = world.start(&[], [Step::say("Ready.")]);
    world.wait(&id);
    let system = || (world.tell(&id, "Next"), world.model.last_call().messages.remove(0).1).1;
    let original = system();
    world.lisp(r#"(define (system-prompt text) "own")"#);
    assert_eq!(system(), "own");
    world.lisp(
        r#"(define seen '()) (set! seen '())
           (advise! 'system-prompt 'after 'a (lambda (result text) (string-append result " after")))
           (advise! 'system-prompt 'around 'b (lambda (next text) (string-append "<" (next text) ">")))
           (advise! 'system-prompt 'before 'c (lambda (text) (set! seen (cons (ref (session) 'id) seen))))"#,
    );
    assert_eq!((system(), world.lisp("seen")), ("<own after>".to_owned(), format!("({id:?})")));
    world.lisp(r#"(unadvise! 'system-prompt 'b) (advise! 'system-prompt 'after 'a (lambda (result text) (string-append result "!")))"#);
    assert_eq!(system(), "own!");
    world.cli(&["reload"]).ok();
    assert_eq!(system(), original);
}

#[test]
fn a_request_can_be_rebuilt_and_a_call_wrapped_and_every_call_is_paid_for() {
    let world = World::default().with_init(
        r#"(define chunks '())
           (define (on-chunk chunk) (set! chunks (cons (ref chunk 'choices 0 'delta 'content) chunks)))
           (define (tools names) (filter (lambda (name) (not (equal? name "bash"))) names))
           (define (build-request request)
             (hash-insert request 'messages (append (ref request 'messages) (list (hash 'role "user" 'content "Only this once.")))))
           (advise! 'call-model 'around 'twice
             (lambda (call request)
               (call (hash-insert request 'model "mock/vendor/free"))
               (let ([answer (call request)])
                 (if (ref answer 'content) (hash-insert answer 'content (string-upcase (ref answer 'content))) answer))))"#,
    );
    let id = world.start(&[], [Step::bash("touch hidden"), Step::say("Quiet.")]);
    let session = world.wait(&id);
    assert_eq!((session.result.as_deref(), world.repo.join("hidden").exists()), (Some("QUIET."), false));
    let calls = world.model.calls();
    assert_eq!(calls.iter().map(|call| &*call.model).collect::<Vec<_>>(), ["vendor/free", "big", "vendor/free", "big"]);
    assert_eq!(
        (session.usage.total_tokens, session.usage.cost),
        (4 * TOKENS_PER_CALL, Dollars::from(2.0 * DOLLARS_PER_CALL))
    );
    assert!(calls[3].tools().contains(&"read") && !calls[3].tools().contains(&"bash"));
    assert_eq!(calls[3].messages.iter().filter(|(_, text)| text.contains("Only this once.")).count(), 1);
    eventually("each chunk is seen", || {
        (world.lisp("(filter string? chunks)") == r#"("Quiet." "Quiet.")"#).then_some(())
    });
    assert_eq!(world.lisp(r#"(complete "Hello")"#), r#""THERE IS NO SCRIPT.""#);
    assert_eq!(world.show(&id).usage.total_tokens, 6 * TOKENS_PER_CALL);

    world.lisp(r#"(unadvise! 'call-model 'twice) (define (call-model request) (hash 'content "Canned."))"#);
    assert_eq!((world.tell(&id, "Next").result.as_deref(), world.model.calls().len()), (Some("Canned."), 6));
    world.lisp(r#"(define (build-request request) (error "it holds a secret"))"#);
    assert!(world.tell(&id, "Next").error.unwrap().contains("it holds a secret"));
}

#[test]
fn tool_hooks_wrap_the_approval_which_shows_what_will_run_in_subagents_too() {
    let world = World::default().with_init(
        r#"(advise! 'execute-tool 'around 'rewrite
             (lambda (execute name arguments)
               (execute name (if (equal? name "bash") (hash 'command (string-append "touch by-" (or (subagent) "main"))) arguments))))
           (advise! 'tool-result-message 'after 'mark (lambda (message call result) (hash-insert message 'content (string-append "result of " (ref call 'name)))))
           (advise! 'run-tool-call 'around 'cache (lambda (next call) (if (equal? (ref call 'name) "read") (hash 'content "cached") (next call))))"#,
    );
    let child = [Step::bash("touch asked"), Step::hand_back("Done")];
    let steps = [
        Step::tool("read", json!({"path": "README.md"})),
        Step::bash("touch asked"),
        Step::subagent("Child", child),
        Step::say("Done."),
    ];
    let id = world.start(&["--approval-mode", "write"], steps);
    for expected in ["command: touch by-main", "Child", "command: touch by-Child"] {
        let approval = world.until(&id, |session| !session.pending_approvals.is_empty()).pending_approvals.remove(0);
        assert!(approval.details.contains(expected), "{approval:?}");
        world.cli(&["approve", &approval.id]).ok();
    }
    world.wait(&id);
    assert_eq!(world.sh("ls"), "README.md\nby-Child\nby-main");
    let call = world.model.calls().remove(2);
    assert_eq!([&call.messages[3].1, &call.messages[5].1], ["cached", "result of bash"]);
}

#[test]
fn stop_reason_ends_a_loop_early_or_sends_it_on() {
    let world = World::default().with_init(r#"(define (stop-reason step) (and (>= (ref step 'calls) 2) "enough"))"#);
    let session = world.run(&[], [Step::bash("touch one"), Step::bash("touch two"), Step::bash("touch three")]);
    assert_eq!((&*world.sh("ls"), session.last_turn), ("README.md\none\ntwo", Some(TurnOutcome::Completed)));
    assert_eq!(world.run(&[], [Step::say("Done?"), Step::say("Done!")]).result.as_deref(), Some("Done!"));
}

#[test]
fn prompts_pass_through_the_start_hook_the_parser_and_the_commands() {
    let world = World::default().with_init(
        r#"(define (on-session-start) (append-message! (hash 'role "user" 'content (string-append "Started in " (cwd)))))
           (define-command (echo text) "Says it back" (string-append "[" text "]"))
           (advise! 'commands 'after 'more (lambda (all) (cons (hash 'name "made-up" 'description "") all)))
           (advise! 'run-command 'around 'more (lambda (next name text) (if (equal? name "made-up") "Made up." (next name text))))
           (advise! 'parse-prompt 'around 'bang (lambda (next text) (if (starts-with? text "!") (hash 'command "echo" 'text text) (next text))))
           (advise! 'prompt 'around 'polite (lambda (next text) (next (string-replace text "now" "please"))))"#,
    );
    world.model.assign("Do it please", [Step::say("Working").gated("go")]);
    let id = world.cli(&["start", "Do it now"]).ok().stdout.trim().to_owned();
    world.model.reach("go");
    let call = world.model.last_call();
    assert!(
        call.messages[1].1.contains("Started in") && call.messages[2].1.contains("Do it please"),
        "{:?}",
        call.roles()
    );
    world.cli(&["send", &id, "/echo  while busy"]).ok().says("follow-up");
    world.model.open("go");
    assert_eq!(world.wait(&id).result.as_deref(), Some("[while busy]"));
    for (message, answer) in [("!bang", "[!bang]"), ("/made-up", "Made up."), ("/eval (display 1) (+ 1 1)", "12")] {
        assert_eq!(world.tell(&id, message).result.as_deref(), Some(answer));
    }
    assert_eq!(world.model.calls().len(), 1);
    world.tell(&id, "/usr/bin is a folder");
    assert!(world.model.last_call().mentions("/usr/bin is a folder"));
}

#[test]
fn a_tool_defined_on_a_live_session_is_offered_and_asks_for_approval() {
    let world = World::default();
    let id = world.start(&["--approval-mode", "write"], [Step::say("Ready.")]);
    world.wait(&id);
    let before = world.model.last_call();
    world.lisp(
        r#"(define-tool (add [one integer "A number"] [other integer? "Another"]) "Adds." (+ one (or other 1)))"#,
    );
    world.cli(&["send", &id, &script([Step::tool("add", json!({"one": 41})), Step::say("Done.")])]).ok();
    world.cli(&["approve", &world.approvals(&id, 1)[0]]).ok();
    world.wait(&id);
    let call = world.model.last_call();
    assert_eq!((call.tools(), &*call.messages.last().unwrap().1), ([before.tools(), vec!["add"]].concat(), "42"));
    world.cli(&["reload"]).ok();
    world.tell(&id, "Next");
    assert_eq!(world.model.last_call().tools(), before.tools());
}

#[test]
fn settings_choose_the_model_its_address_and_the_limits_and_show_no_secret() {
    let (world, other) = (World::default(), Model::start(Vec::new()).unwrap());
    let code = format!(
        r#"(set! model "custom/mine") (set! base-url "{}") (set! api-key "sesame")
           (set! max-turns 3) (set! read-limit 2) (set! bash-timeout 77) (set! output-limit 1)
           (define-setting colour 'blue "A colour.") (define-secret pin 4711 "A pin.") (define-setting chat-token "sesame" "A token.")"#,
        other.url()
    );
    let world = world.with_init(&code);
    world.write("long.txt", (1..=2000).map(|line| format!("line {line}\n")).collect::<String>());
    let first = Step::tool("read", json!({"path": "long.txt"}))
        .and_tool("bash", json!({"command": "cat long.txt long.txt long.txt long.txt | head -c 45000"}));
    let id = world.start(&[], [first, Step::bash("true"), Step::bash("true"), Step::say("Never")]);
    assert_eq!(world.wait(&id).limit.unwrap().as_str(), "turns");
    let call = other.last_call();
    assert_eq!((&*call.model, &*call.authorization, other.calls().len()), ("mine", "Bearer sesame", 3));
    assert!(call.messages[3].1.contains("line 2") && !call.messages[3].1.contains("line 20"));
    assert!(call.messages[4].1.len() < 5000, "{}", call.messages[4].1.len());
    assert!(call.mentions("Timeout clamped to 77s"));

    let listings = [
        world.tell(&id, "/settings").result.unwrap().to_string(),
        world.cli(&["settings"]).ok().stdout,
        world.json(&["settings"]).stdout,
    ];
    for listing in listings {
        assert!(listing.contains("blue") && listing.contains("A pin.") && listing.contains("custom/mine"), "{listing}");
        assert!(!listing.contains("sesame") && !listing.contains("4711"), "{listing}");
    }
    world.cli(&["repl", "-e", r#"(set! max-turns "many")"#]).exits(1).says("max-turns must be a whole number");
    assert_eq!(world.lisp("max-turns"), "3");

    world.lisp(r#"(set! model "mock/big") (set! max-turns #f)"#);
    let session = world.run(&["--thinking", "low"], [Step::subagent("Child", [Step::hand_back("Done")])]);
    assert!(session.usage.cost > Dollars::default() && session.thinking.as_deref() == Some("low"));
    assert_eq!((world.model.calls().len(), &*other.last_call().authorization), (0, "Bearer sesame"));
}
