use serde_json::json;

use super::*;

#[test]
fn only_what_may_have_taken_effect_is_unsafe_to_ask_again() {
    let codes = Code::WORDS.iter().map(|word| word.parse::<Code>().unwrap());
    let unsafe_codes: Vec<_> = codes.filter(|code| code.error("").details.retry_safe == Some(false)).collect();
    assert_eq!(unsafe_codes, [Code::PartiallyApplied, Code::OutcomeUnknown]);
}

#[test]
fn the_fault_of_one_task_keeps_its_field_and_its_hint() {
    let error = Class::InvalidParams.error("is blank").field("prompt").hint("write one").in_task(2);
    let details = json!({"code": "OMP_INVALID_TASK", "hint": "write one", "field": "prompt", "index": 2});
    let message = "task 3: is blank; no task was started";
    assert_eq!(json!(error), json!({"code": "INVALID_PARAMS", "message": message, "details": details}));
}

#[test]
fn an_error_with_no_details_is_written_without_them() {
    assert_eq!(json!(Class::Forbidden.error("no")), json!({"code": "FORBIDDEN", "message": "no"}));
}
