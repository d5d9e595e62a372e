//! JSON as Lisp data: an object is a hash with symbols for keys, an array is a list, and null is void.

use serde_json::{Map, Number, Value};
use steel::SteelVal;
use steel::gc::Gc;

const MAX_DEPTH: usize = 100;

pub fn to_lisp(json: Value) -> SteelVal {
    match json {
        Value::Null => SteelVal::Void,
        Value::Bool(truth) => SteelVal::BoolV(truth),
        Value::Number(number) => match number.as_i64() {
            Some(whole) => SteelVal::IntV(whole as isize),
            None => SteelVal::NumV(number.as_f64().unwrap_or(f64::NAN)),
        },
        Value::String(text) => SteelVal::StringV(text.into()),
        Value::Array(items) => SteelVal::ListV(items.into_iter().map(to_lisp).collect()),
        Value::Object(fields) => {
            let fields = fields.into_iter().map(|(key, value)| (SteelVal::SymbolV(key.into()), to_lisp(value)));
            SteelVal::HashMapV(Gc::new(fields.collect::<steel::HashMap<_, _>>()).into())
        }
    }
}

pub fn from_lisp(value: &SteelVal) -> Result<Value, String> {
    convert(value, MAX_DEPTH)
}

fn convert(value: &SteelVal, depth: usize) -> Result<Value, String> {
    let depth = depth.checked_sub(1).ok_or(format!("data cannot be nested more than {MAX_DEPTH} deep"))?;
    let not_data = || format!("{:.80} is not plain data", value.to_string());
    let number = |real: f64| Number::from_f64(real).map(Value::Number).ok_or_else(not_data);
    match value {
        SteelVal::Void => Ok(Value::Null),
        SteelVal::BoolV(truth) => Ok(Value::Bool(*truth)),
        SteelVal::IntV(whole) => Ok(Value::from(*whole)),
        SteelVal::NumV(real) => number(*real),
        SteelVal::Rational(ratio) => number(f64::from(*ratio.numer()) / f64::from(*ratio.denom())),
        SteelVal::StringV(text) | SteelVal::SymbolV(text) => Ok(Value::from(text.as_str())),
        SteelVal::ListV(items) => items.iter().map(|item| convert(item, depth)).collect(),
        SteelVal::VectorV(items) => items.iter().map(|item| convert(item, depth)).collect(),
        SteelVal::MutableVector(items) => items.get().iter().map(|item| convert(item, depth)).collect(),
        SteelVal::HashMapV(fields) => {
            let field = |(key, value): (&SteelVal, &SteelVal)| match key {
                SteelVal::StringV(key) | SteelVal::SymbolV(key) => Ok((key.to_string(), convert(value, depth)?)),
                other => Err(format!("a key must be a symbol or a string, not {other}")),
            };
            let mut fields = fields.iter().map(field).collect::<Result<Map<_, _>, _>>()?;
            // A hash has no order of its own, and a provider's cache needs the same text each time.
            fields.sort_keys();
            Ok(Value::Object(fields))
        }
        _ => Err(not_data()),
    }
}
