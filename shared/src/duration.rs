//! Durations in Go's syntax, as flags and resource fields spell them.

use std::time::Duration;

use crate::text::clip;

/// Go's own limit, about 292 years.
const LONGEST: Duration = Duration::from_nanos(i64::MAX as u64);

/// Parses a duration above zero, such as `90s` or `1h30m`.
pub fn parse(text: &str) -> Result<Duration, String> {
    let text = text.trim();
    let shown = clip(text, 60);
    let parsed: kube::core::Duration =
        text.parse().map_err(|_| format!("{shown:?} is not a duration; write it like 90s, 5m or 1h30m"))?;
    let length = Duration::from(parsed);
    if parsed.is_negative() || length.is_zero() {
        Err(format!("the duration {shown:?} must be above zero"))
    } else if length > LONGEST {
        Err(format!("the duration {shown:?} is too long"))
    } else {
        Ok(length)
    }
}

/// Parses a discovery's `pollInterval`: blank for five minutes, or at least one minute.
pub fn poll_interval(text: &str) -> Result<Duration, String> {
    if text.trim().is_empty() {
        return Ok(Duration::from_secs(300));
    }
    Some(parse(text)?).filter(|interval| interval.as_secs() >= 60).ok_or_else(|| "it must be at least 1m".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn go_durations_parse() {
        assert_eq!(parse(" 1h30m"), Ok(Duration::from_secs(5400)));
        assert_eq!(parse(".5s"), Ok(Duration::from_millis(500)));
        assert_eq!(parse("100µs"), Ok(Duration::from_micros(100)));
    }

    #[test]
    fn other_text_is_refused_with_its_reason() {
        for (text, reason) in [
            ("0s", "above zero"),
            ("-5m", "above zero"),
            ("", "above zero"),
            ("1d", "not a duration"),
            ("3000000h", "too long"),
            ("99999999999999999999999999h", "duration"),
        ] {
            assert!(parse(text).unwrap_err().contains(reason), "{text}: {:?}", parse(text));
        }
        assert_eq!(poll_interval("59s").unwrap_err(), "it must be at least 1m");
    }
}
