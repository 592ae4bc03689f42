//! Small inputs that would cost a great deal are refused. `cargo benchmark flood` shows what they do cost.

use serde_json::{Value, json};

use crate::{assert_only, judge, judge_by_rule};

const ECHO: &str = "loki.echo \"a\" { }\n";

fn matching(matchers: Vec<String>) -> Vec<String> {
    judge(json!({"contents": ECHO, "matchers": matchers}), Value::Null)
}

fn collector(contents: String) -> Vec<String> {
    judge(json!({"contents": contents, "configType": "OpenTelemetryCollector"}), Value::Null)
}

#[test]
fn matchers_are_priced_before_they_are_compiled() {
    let folded = format!("a=~\"(?i){}\"", "[ -\u{10ffff}]".repeat(36));
    for matcher in [r#"a=~"\\pL{150}""#.into(), format!("a=~\"{}\"", ".{1000}".repeat(9)), folded] {
        assert_only(&matching(vec![matcher]), &["Error spec.matchers[0]", "too large to compile", "[matcher-syntax]"]);
    }
    let large = |count| (0..count).map(|index| format!("a=~\"{index}.{{1000}}\"")).collect();
    assert_eq!(matching(large(4)), [""; 0]);
    assert_only(&matching(large(5)), &["spec.matchers[4]", "with those before it"]);
}

#[test]
fn yaml_pays_for_what_it_builds() {
    let list = format!("[{}]", "x,".repeat(20_000));
    let anchors: String = (0..60).map(|index| format!("&a{index} [")).collect();
    let aliased = format!("x: &c \"{}\"\nservice:\n  pipelines:\n", "c,".repeat(20_000));
    let users: String = (0..200).map(|index| format!("    logs/{index}: {{exporters: *c}}\n")).collect();

    let anchored = collector(format!("a: {anchors}{list}{}", "]".repeat(60)));
    assert_only(&anchored, &["Error", "expand past the limit", "[otel-syntax]"]);
    let found = collector(aliased + &users);
    assert!(found[0].starts_with("Error") && found[0].ends_with("[review-budget]"), "{found:?}");
    // A merge moves what it merges, so nesting costs nothing more.
    let merged = collector(format!("service: {}{{k: {list}}}{}", "{<<: ".repeat(28), "}".repeat(28)));
    assert!(merged[0].contains("knows no key k"), "{merged:?}");
}

#[test]
fn contents_that_take_the_whole_budget_are_refused_for_that_alone() {
    let found =
        judge(json!({"contents": format!("export \"a\" {{ value = [{}] }}", "1,".repeat(1 << 20))}), Value::Null);
    assert_only(&found, &["Error spec:", "ran over the review's", "[review-budget]"]);
}

#[test]
fn one_call_of_a_rule_cannot_outlast_its_budget() {
    let mut random = fastrand::Rng::with_seed(1);
    let noise: String = (0..400_000).map(|_| if random.bool() { 'a' } else { 'b' }).collect();
    let judged = |text: &str, expression| {
        judge_by_rule(json!({"contents": format!("{ECHO}// é{text}")}), json!({"expression": expression}))
    };
    for expression in [
        "object.spec.contents.indexOf(object.spec.contents.substring(200000) + 'c') > 0",
        "size(object.spec.contents.split('')) > 0",
        "size(lists.range(1000000)) > 0",
    ] {
        assert_only(&judged(&noise, expression), &["Error", "it ran over its size budget"]);
    }
    // Which of the two comes first depends on the machine.
    let stopped = judged(&noise, "object.spec.contents.matches('a[ab]{900}c')").concat();
    assert!(stopped.contains("too costly to search") || stopped.contains("time budget"), "{stopped}");
    assert_eq!(judged(&noise[..100_000], r"!object.spec.contents.matches(r'\bpassword\s*=')"), [""; 0]);
}

#[test]
fn the_blocks_of_nested_declares_are_paid_for() {
    let contents = format!("{}{}{}", "declare \"a\" {\n".repeat(120), "a{b=1}\n".repeat(800), "}\n".repeat(120));
    let found = judge_by_rule(json!({"contents": contents}), json!({"expression": "size(blocks) > 0"}));
    assert_only(&found, &["Error", "the review ran over its"]);
}
