//! What an editor hears, and the requests that wait for it.

use lemon_omp_protocol::api::*;
use lemon_omp_protocol::session::*;
use lemon_omp_protocol::text::Untrusted;
use serde_json::json;

use crate::rig::*;

fn with_client() -> Rig {
    let mut rig = Rig::running_with(SessionOptions { has_client: true, ..SessionOptions::default() });
    rig.other_effects.clear();
    rig
}

fn ask(rig: &mut Rig) -> Ticket {
    rig.command(Command::AskClient("fs/read".parse().unwrap(), Data::of(&"a.txt")))
}

fn text(text: &str) -> Update {
    Update::Text(Untrusted::new(text))
}

#[test]
fn the_client_hears_each_text_once_whether_or_not_it_was_streamed() {
    let mut rig = with_client();
    rig.hear([delta("One."), assistant("One.", "toolUse"), assistant("Two.", "toolUse")]);
    let ticket = rig.command(Command::Say(Untrusted::new("Three.")));
    assert_eq!(rig.updates(), [text("One."), text("Two."), text("Three.")]);
    assert_eq!(
        (&rig.answers[&ticket], rig.log.last()),
        (&Ok(Reply::Done), Some(&Entry::Say { text: "Three.".to_owned().into() }))
    );
}

#[test]
fn the_client_hears_a_tool_start_and_end() {
    let mut rig = with_client();
    let arguments = json!({"command": "ls"});
    rig.hear([
        json!({"type": "tool_execution_start", "toolCallId": "t", "toolName": "bash", "args": arguments}),
        json!({"type": "tool_execution_end", "toolCallId": "t", "isError": true, "result": {"content": "no"}}),
    ]);
    let tool = |fields| Update::Tool(serde_json::from_value(fields).unwrap());
    let start = tool(json!({"id": "t", "name": "bash", "subject": "ls", "arguments": arguments}));
    assert_eq!(rig.updates(), [start, tool(json!({"id": "t", "output": "no", "isError": true}))]);
}

#[test]
fn a_session_with_no_client_tells_and_asks_nobody() {
    let mut rig = Rig::running();
    rig.hear([delta("One.")]);
    let ticket = ask(&mut rig);
    assert_eq!((rig.error(ticket).code(), rig.updates()), (Some(Code::NoClient), vec![]));
}

#[test]
fn a_request_waits_for_as_long_as_the_client_takes_and_is_answered_once() {
    let mut rig = with_client();
    rig.state = json!({"isStreaming": true});
    let (first, second) = (ask(&mut rig), ask(&mut rig));
    assert!(matches!(&rig.updates()[1], Update::Request(request) if request.request_id == second.0));
    rig.live_through_seconds(100);
    assert_eq!((rig.activity(), rig.snapshot.waiting_for), ("Waiting for the client", Some(Awaited::Person)));

    rig.command(Command::ClientAnswer(second, Ok(Data::of(&"text"))));
    let again = rig.command(Command::ClientAnswer(second, Ok(Data::default())));
    rig.command(Command::ClientAnswer(first, Err(Untrusted::new("no"))));
    assert_eq!(rig.answers[&second].clone().and_then(Reply::into_data), Ok(Data::of(&"text")));
    assert_eq!([rig.error(again).code(), rig.error(first).code()], [Some(Code::NotFound), Some(Code::Rejected)]);
    assert_eq!(rig.snapshot.waiting_for, Some(Awaited::Model));
}

#[test]
fn a_request_is_withdrawn_when_its_caller_leaves_or_the_turn_is_stopped() {
    let mut rig = with_client();
    let (first, second) = (ask(&mut rig), ask(&mut rig));
    rig.input(Input::CallerLeft(second));
    assert!(!rig.answers.contains_key(&first));
    rig.command(Command::Cancel);
    let late = ask(&mut rig);
    assert_eq!(rig.updates()[2..], [Update::RequestOver(second.0), Update::RequestOver(first.0)]);
    assert_eq!([first, second, late].map(|ticket| rig.error(ticket).code()), [Some(Code::Cancelled); 3]);
}

#[test]
fn past_64_open_requests_the_next_is_refused() {
    let mut rig = with_client();
    let tickets: Vec<_> = (0..65).map(|_| ask(&mut rig)).collect();
    assert!(!rig.answers.contains_key(&tickets[63]));
    assert_eq!(rig.error(tickets[64]).code(), Some(Code::SessionNotReady));
}
