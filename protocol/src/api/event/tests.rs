use serde_json::json;

use super::*;
use crate::api::wire::ServerFrame;
use crate::api::{Decision, SessionId};

#[test]
fn each_event_has_its_owner_and_is_read_back_from_its_frame() {
    let id = SessionId::from_random(0);
    let owner = Owner::Agent { session_key: "bot".parse().unwrap() };
    let request = json!({
        "approvalId": "appr", "runId": id, "sessionKey": "", "tool": "omp:bash", "requestedAtMs": 0, "expiresAtMs": 0,
        "action": {"ompSession": id, "tool": "bash", "details": "", "complete": true}, "owner": owner,
    });
    let request: ApprovalRequest = serde_json::from_value(request).unwrap();
    let session = Snapshot { owner: owner.clone(), ..Snapshot::starting(id, String::new(), 0) }.into();
    let events = [
        Event::Session(SessionEvent { reason: Reason::Started, session }),
        Event::ApprovalRequested(request.clone().into()),
        Event::ApprovalResolved(request.resolved(Decision::Deny, None).into()),
    ];
    for (event, name) in events.into_iter().zip(Event::NAMES) {
        assert_eq!(event.owner(), &owner);
        let frame = ServerFrame::event(7, &Published::new(event.clone()));
        assert_eq!((frame.event.as_deref(), frame.seq), (Some(name), Some(7)));
        assert_eq!(Event::parse(name, frame.payload.unwrap().get()), Some(event));
    }
    assert_eq!(Event::parse("tick", "{}"), None);
}

#[test]
fn only_deltas_are_left_out_of_the_ledger_and_an_entry_weighs_what_its_text_does() {
    let text = Untrusted::from("x".repeat(1000));
    let (delta, answer) = (Entry::TextDelta { text: text.clone() }, Entry::Answer { text });
    assert!(delta.is_delta() && !answer.is_delta());
    assert_eq!(answer.bytes(), size_of::<LogEntry>() + 1000);
}
