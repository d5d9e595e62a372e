use serde_json::json;

use super::*;

#[test]
fn a_limit_is_a_finite_amount_above_zero() {
    assert_eq!("$2.50".parse::<Dollars>().map(Dollars::nanos), Ok(2_500_000_000));
    for text in ["0", "-1", "1e-10", "inf", "NaN", "much"] {
        assert!(text.parse::<Dollars>().is_err(), "{text}");
    }
}

#[test]
fn a_small_or_unpriced_cost_never_reads_as_free() {
    let price =
        |dollars: f64, unpriced_tokens| Usage { cost: dollars.into(), unpriced_tokens, ..Usage::default() }.price();
    let prices = [price(0.0, 0), price(0.00009, 0), price(0.0045, 0), price(12.5, 0), price(0.0, 1), price(1.0, 1)];
    assert_eq!(prices, ["$0.00", "<$0.0001", "$0.0045", "$12.50", "unpriced", "$1.00 + unpriced"]);
}

#[test]
fn sums_are_exact_and_never_wrap() {
    let fields = |times: u64, cost: f64| {
        json!({
            "input": times, "output": 2 * times, "cacheRead": 3 * times, "cacheWrite": 4 * times, "totalTokens": 5 * times,
            "cost": cost, "unpricedTokens": 6 * times,
        })
    };
    let call: Usage = serde_json::from_value(fields(1, 0.1)).unwrap();
    assert_eq!(json!([call; 3].into_iter().sum::<Usage>()), fields(3, 0.3));

    let most = Usage { total_tokens: u64::MAX, ..Usage::default() };
    assert_eq!([most, call].into_iter().sum::<Usage>().total_tokens, u64::MAX);
    assert_eq!(json!(most).get("unpricedTokens"), None);
}

#[test]
fn a_difference_is_never_negative() {
    let (one, three) = (Dollars::from(1.0), Dollars::from(3.0));
    assert_eq!((three.checked_sub(one), one.checked_sub(three)), (Some(Dollars::from(2.0)), None));
}
