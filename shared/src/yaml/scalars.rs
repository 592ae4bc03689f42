//! What a scalar without quotes means to Go's YAML libraries, which follow neither YAML 1.1 nor 1.2.

use serde_json::Value;

use super::Dialect;

const TRUE: [&str; 3] = ["true", "True", "TRUE"];
const FALSE: [&str; 3] = ["false", "False", "FALSE"];
const YES: [&str; 8] = ["y", "Y", "yes", "Yes", "YES", "on", "On", "ON"];
const NO: [&str; 8] = ["n", "N", "no", "No", "NO", "off", "Off", "OFF"];
const NOT_FINITE: [&str; 6] = [".inf", ".Inf", ".INF", ".nan", ".NaN", ".NAN"];

/// The value of a plain scalar, or why kubectl refuses it.
pub(super) fn resolve(text: &str, dialect: Dialect) -> Result<Value, &'static str> {
    let is_kubectl = dialect == Dialect::Kubectl;
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        _ if TRUE.contains(&text) || (is_kubectl && YES.contains(&text)) => true.into(),
        _ if FALSE.contains(&text) || (is_kubectl && NO.contains(&text)) => false.into(),
        _ if is_kubectl && NOT_FINITE.contains(&text.trim_start_matches(['+', '-'])) => {
            return Err("JSON has no infinite number and no NaN; put this value in quotes");
        }
        _ => number(text, dialect).unwrap_or_else(|| text.into()),
    })
}

fn number(text: &str, dialect: Dialect) -> Option<Value> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) {
        return None;
    }
    let plain = text.replace('_', "");
    integer(&plain).or_else(|| {
        // One that is too large for a float, such as the commit 1234e567, stays text.
        let float = plain.parse::<f64>().ok().filter(|float| float.is_finite())?;
        // kubectl goes through JSON, where 1.0 is written 1.
        let is_whole = dialect == Dialect::Kubectl && float.fract() == 0.0 && float.abs() < i64::MAX as f64;
        Some(if is_whole { (float as i64).into() } else { float.into() })
    })
}

fn integer(text: &str) -> Option<Value> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ if unsigned.starts_with('0') => (8, unsigned),
        _ => (10, unsigned),
    };
    let magnitude = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?;
    if text.starts_with('-') { 0i64.checked_sub_unsigned(magnitude).map(Value::from) } else { Some(magnitude.into()) }
}
