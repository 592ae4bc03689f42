//! Strings that Alloy parses further: durations, sizes, regular expressions and keywords.

use fleet_shared::{re2, text::closest};

use crate::contents::alloy::table::Form;

/// Each unit of a duration, in nanoseconds.
const TIME_UNITS: [(&str, f64); 8] =
    [("ns", 1.0), ("us", 1e3), ("µs", 1e3), ("μs", 1e3), ("ms", 1e6), ("s", 1e9), ("m", 6e10), ("h", 36e11)];

/// A size takes all its units from one of these. Both count in powers of two.
const SIZE_UNITS: [[&str; 7]; 2] =
    [["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"], ["B", "KB", "MB", "GB", "TB", "PB", "EB"]];

/// What is wrong with `text`, as the end of a sentence that never quotes it.
pub(super) fn flaw(text: &str, form: &Form) -> Option<String> {
    let invalid = |why| format!("is no valid regular expression: {why}");
    match form {
        Form::Duration if nanoseconds(text).is_some() => None,
        Form::Duration if text.ends_with(['d', 'w', 'y']) => {
            Some("is no duration, as the largest unit is h; write a day as \"24h\"".into())
        }
        Form::Duration => Some("is no duration; write it with a unit and no space, like \"90s\" or \"1h30m\"".into()),
        Form::Size if is_size(text) => None,
        Form::Size => Some("is no size; write it with a unit and no space, like \"512KiB\" or \"4MiB\"".into()),
        Form::Regex => re2::translate(text).err().map(invalid),
        // What is whole by itself is whole in a group too, nearly always.
        Form::GroupedRegex if re2::translate(text).is_ok() => None,
        Form::GroupedRegex => re2::translate(&format!("(?:{text})")).err().map(invalid),
        Form::OneOf(words) if words.iter().any(|word| word == text) => None,
        Form::OneOfAnyCase(words) if words.iter().any(|word| word.eq_ignore_ascii_case(text)) => None,
        Form::OneOf(words) | Form::OneOfAnyCase(words) => Some(choices(text, words)),
    }
}

fn choices(text: &str, words: &[String]) -> String {
    let words: Vec<&str> = words.iter().map(String::as_str).filter(|word| !word.is_empty()).collect();
    if let [only] = words[..] {
        return format!("can only be \"{only}\"");
    }
    let same_letters = words.iter().copied().find(|word| word.eq_ignore_ascii_case(text));
    let meant = same_letters.or_else(|| closest(text, words.iter().copied()));
    let hint = meant.map(|meant| format!("; did you mean {meant}?")).unwrap_or_default();
    format!("must be one of {}{hint}", words.join(", "))
}

/// A duration as Go reads it. Unlike our own flags, it may be zero or negative, and has no space around it.
pub(super) fn nanoseconds(text: &str) -> Option<f64> {
    quantity(text, |unit| TIME_UNITS.iter().find(|(known, _)| *known == unit).map(|(_, length)| *length))
}

fn is_size(text: &str) -> bool {
    SIZE_UNITS.iter().any(|units| {
        let bytes = |unit: &str| units.iter().zip(0..).find(|(known, _)| **known == unit).map(|(_, n)| 1024f64.powi(n));
        quantity(text, bytes).is_some()
    })
}

/// A sign, and then `0` or numbers that each have a unit. The sum fits in 64 bits.
fn quantity(text: &str, factor: impl Fn(&str) -> Option<f64>) -> Option<f64> {
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
    if rest == "0" {
        return Some(0.0);
    }
    let mut sum = None;
    while !rest.is_empty() {
        let (number, after) = rest.split_at(rest.find(|c| !is_numeric(c))?);
        let (unit, after) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
        sum = Some(sum.unwrap_or(0.0) + number.parse::<f64>().ok()? * factor(unit)?);
        rest = after;
    }
    let sum = sum.filter(|sum| *sum <= i64::MAX as f64)?;
    Some(if text.starts_with('-') { -sum } else { sum })
}

/// Whether Alloy converts this string to a number.
pub(super) fn is_number(text: &str) -> bool {
    if text.starts_with('-') {
        text.parse::<i64>().is_ok()
    } else if text.contains(['.', 'e', 'E']) {
        text.parse::<f64>().is_ok()
    } else {
        !text.starts_with('+') && text.parse::<u64>().is_ok()
    }
}

/// The string that Alloy converts this number to.
pub(super) fn number_as_text(digits: &str, negative: bool) -> String {
    let number: f64 = digits.parse().unwrap_or(f64::NAN);
    (if negative { -number } else { number }).to_string()
}
