use serde_json::value::to_raw_value;
use serde_json::{Value, json};

use super::*;
use crate::api::Code;

fn granted(connect: Value) -> Result<Vec<Scope>> {
    serde_json::from_value::<Connect>(connect).unwrap().granted_scopes()
}

#[test]
fn a_connection_gets_the_scopes_that_it_names_or_else_all() {
    assert_eq!(granted(json!({"role": "operator"})), Ok(Scope::ALL.to_vec()));
    assert_eq!(granted(json!({"scopes": ["operator.read", "write", "root"]})), Ok(vec![Scope::Read, Scope::Write]));
    assert_eq!(granted(json!({"scopes": []})), Ok(vec![]));
    assert_eq!(granted(json!({"role": "node"})).unwrap_err().class, Class::Unauthorized);
}

#[test]
fn the_hello_gives_the_limits_of_a_connection() {
    let hello = json!(Connect::default().hello(&[Scope::Read], "a", 1));
    assert_eq!([&hello["policy"]["maxPayload"], &hello["policy"]["maxBufferedBytes"]], [6_291_456, 8_388_608]);
}

#[test]
fn a_request_needs_its_tag_and_no_parameters() {
    let request = RequestFrame::parse(br#"{"type":"req","id":"1","method":"health"}"#).unwrap();
    assert_eq!(request.params().get(), "{}");
    let error = RequestFrame::parse(br#"{"type":"res","id":"1","method":"health"}"#).unwrap_err();
    assert_eq!(error.class, Class::InvalidRequest);
}

#[test]
fn a_reply_has_either_a_payload_or_an_error() {
    let success = ServerFrame::reply("1".to_owned(), Ok(to_raw_value(&7).unwrap()));
    assert_eq!(json!(success), json!({"type": "res", "id": "1", "ok": true, "payload": 7}));
    let error = json!({"code": "CONFLICT", "message": "no", "details": {"code": "OMP_REJECTED"}});
    let refusal = ServerFrame::refusal(Code::Rejected.error("no"));
    assert_eq!(json!(refusal), json!({"type": "res", "id": "unknown", "ok": false, "error": error}));
}
