use serde_json::{Value, json};

use super::{Budget, LimitKind};
use crate::api::{Code, Dollars};

fn read(budget: Value) -> serde_json::Result<Budget> {
    serde_json::from_value(budget)
}

#[test]
fn each_limit_that_is_not_set_comes_from_the_defaults() {
    let defaults = json!({"maxCost": 1.0, "maxTokens": 2, "maxTurns": 3, "maxTimeMs": 4, "maxMemoryBytes": 5});
    for name in defaults.as_object().unwrap().keys() {
        let own = read(json!({name: 9})).unwrap();
        let mut expected = defaults.clone();
        expected[name] = json!(9);
        assert_eq!(own.or(read(defaults.clone()).unwrap()), read(expected).unwrap(), "{name}");
    }
}

#[test]
fn a_limit_of_zero_or_less_is_refused_and_never_read_as_no_limit() {
    for name in ["maxCost", "maxTokens", "maxTurns", "maxTimeMs", "maxMemoryBytes"] {
        for value in [json!(0), json!(-1), json!(1e-12), json!("1")] {
            assert!(read(json!({name: value})).is_err(), "{name}: {value}");
        }
        assert_eq!(read(json!({name: null})).unwrap(), Budget::default());
    }
}

#[test]
fn a_misspelt_limit_is_refused() {
    assert!(read(json!({"max_cost": 1})).is_err());
}

#[test]
fn a_cost_limit_is_exact_to_a_billionth_of_a_dollar() {
    let budget = read(json!({"maxCost": 0.1 + 0.2})).unwrap();
    assert_eq!(budget.max_cost, Some(Dollars::from_nanos(300_000_000)));
    assert_eq!(json!(budget)["maxCost"], 0.3);
}

#[test]
fn only_a_daily_limit_is_lifted_by_waiting() {
    for word in LimitKind::WORDS {
        let limit: LimitKind = word.parse().unwrap();
        let refusal = limit.refusal();
        assert_eq!(refusal.code(), Some(Code::BudgetExceeded));
        assert_eq!(refusal.details.hint.unwrap().contains("midnight"), word.contains("daily"), "{word}");
    }
}
