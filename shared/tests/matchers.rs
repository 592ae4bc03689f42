//! The matcher parser against the verdicts of Alertmanager's two parsers.

use fleet_shared::matchers::{Matcher, Reading};
use serde::Deserialize;

#[derive(Deserialize)]
struct Case {
    matcher: String,
    utf8: Option<[String; 3]>,
    classic: Option<[String; 3]>,
}

#[test]
fn every_recorded_verdict_agrees() {
    // Only the older grammar takes these, and they are too ambiguous to admit.
    let refused = ["team=", "url=http://a/b?c=d"];
    for line in include_str!("matchers.jsonl").lines() {
        let case: Case = serde_json::from_str(line).unwrap();
        let expected = case.utf8.clone().or(case.classic.filter(|_| !refused.contains(&case.matcher.as_str())));

        let parsed = case.matcher.parse::<Matcher>().ok();

        let parts = parsed.as_ref().map(|m| [m.name(), m.operator().symbol(), m.value()].map(String::from));
        assert_eq!(parts, expected, "{}", case.matcher);
        assert!(parsed.is_none_or(|parsed| parsed.needs_quotes() == case.utf8.is_none()), "{}", case.matcher);
    }
}

#[test]
fn selectors_are_unanchored_and_keep_their_backslashes() {
    let selector = |text| Matcher::parse(text, Reading::Unanchored).unwrap();

    assert!(selector("env=~prod").accepts("nonprod"));
    assert!(!"env=~prod".parse::<Matcher>().unwrap().accepts("nonprod"));
    assert_eq!(selector(r#" path = "a\nb" "#).value(), r"a\nb");
    assert_eq!(selector(r#"query="a==b""#).value(), "a==b");
    assert_eq!(Matcher::parse("a==b", Reading::Unanchored).unwrap_err(), "== is no operator; use =");
}

#[test]
fn random_text_never_panics_and_what_parses_prints_back_to_itself() {
    let pieces: Vec<&str> = r#"a é = =~ != !~ " " \ \x \p \Q { } [ ] [: :] ( ) ? * , - ^ 1 7 '"#.split(' ').collect();
    let mut random = fastrand::Rng::with_seed(7);
    let mut parsed = 0;
    for _ in 0..20_000 {
        let tail: String = (0..random.usize(1..7)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let text = format!("{}{tail}", ["", "a=", "a=~"][random.usize(..3)]);
        drop(Matcher::parse(&text, Reading::Unanchored));
        if let Ok(matcher) = text.parse::<Matcher>() {
            assert_eq!(matcher.to_string().parse(), Ok(matcher), "{text}");
            parsed += 1;
        }
    }
    assert!(parsed > 1000);
}
