use fleet_webhook::rules::cel::Program;
use serde_json::json;

use crate::{assert_only, judge_by_rule};

const CONTENTS: &str = r#"
a.b "one" {
  port = 80
  list = [-1.5, true, {k = `v`}]
  url  = sys.env("URL")
  inner { text = "x\ty" }
}
declare "wrapper" {
  foreach "each" {
    template { local.file "hidden" { } }
  }
}
import.string "inline" { content = `remote.http "deeper" { }` }
"#;

fn findings(expression: &str) -> Vec<String> {
    judge_by_rule(json!({"contents": CONTENTS}), json!({"expression": expression}))
}

#[test]
fn rules_see_parsed_matchers_and_contents() {
    for expression in [
        "matchers == [{'name': 'env', 'op': '=', 'value': 'prod'}]",
        "blocks.map(b, b.name) == ['a.b', 'declare', 'foreach', 'local.file', 'import.string', 'remote.http']",
        "blocks[0].attributes.port + 1 == 81 && blocks[0].attributes.list == [-1.5, true, {'k': 'v'}]",
        "blocks[0].attributes.url == null && blocks[0].expressions.url.startsWith('sys.env')",
        r"blocks[0].blocks.exists_one(b, b.attributes.text == 'x\ty')",
        "oldObject == null && request.operation == 'CREATE' && object.spec.enabled && size(config) == 0",
        "'a-b'.replace('-', '.').split('.').join('+') == 'a+b' && math.abs(-1) == 1 && [1, 1].distinct() == [1]",
        "'a1b22'.findAll('[0-9]+') == ['1', '22'] && 'a1'.find('[0-9]') == '1' && matches('ab', '^a') && [2, 1].sortBy(n, n) == [1, 2]",
        "object.?nothing.orValue(1) == 1 && type(1) == int && object.?spec.optMap(s, s.paused).value() == false",
    ] {
        assert_eq!(findings(expression), [""; 0], "{expression}");
        assert_only(&findings(&format!("!({expression})")), &["Error", "this must hold", "[mine]"]);
    }
}

#[test]
fn a_message_expression_wins_unless_it_fails() {
    let message = |expression| {
        judge_by_rule(
            json!({"contents": CONTENTS}),
            json!({"expression": "false", "message": "plain", "messageExpression": expression}),
        )
    };

    assert_eq!(message(r"'no\n' + object.metadata.name"), ["Error spec: no example [mine]"]);
    assert_eq!(message("object.nothing"), ["Error spec: plain [mine]"]);
}

#[test]
fn a_rule_that_errs_denies_and_quotes_nothing() {
    assert_only(
        &findings("object.spec.nothing"),
        &["Error", "AdmissionRule mine could not be evaluated", "no key nothing", "in spec.validations[0]"],
    );
    assert_only(&findings("object.spec.contents"), &["gives string, not true or false"]);
    for expression in ["object.spec.contents + 1 == 1", "int(object.spec.contents) == 1"] {
        assert!(!findings(expression)[0].contains("wrapper"));
    }
}

#[test]
fn runaway_rules_are_stopped_even_where_their_error_could_be_swallowed() {
    let many = format!("[{}]", ["1"; 200].join(","));
    let wide = "lists.range(3000).map(n, 'x').join('')";
    for expression in [
        format!("[{many}].all(l, l.all(a, l.all(b, l.all(c, l.all(d, true))))) || true"),
        format!("['x']{}.size() > 0", ".map(a, a + a)".repeat(40)),
        format!("[1]{}.size() > 0", ".map(a, [a, a])".repeat(40)),
        format!("[{wide}].all(s, s.replace('x', s).replace('x', s) != '')"),
        "lists.range(100000).distinct().size() > 0".into(),
    ] {
        assert_only(&findings(&expression), &["Error", "AdmissionRule mine", "it ran over its"]);
    }
}

#[test]
fn expressions_that_cannot_work_do_not_compile() {
    for (expression, reason) in [
        ("1 +".to_owned(), "does not compile at 1:"),
        ("false && object.frobnicate()".into(), "unknown function frobnicate"),
        ("math.nothing(1)".into(), "unknown function nothing"),
        ("block.size() > 0".into(), "did you mean blocks?"),
        ("'a'.matches('(')".into(), "not a regular expression"),
        ("(".repeat(2000), "does not compile"),
        (["1"; 150].join("+"), "limit of"),
        ("1".repeat(5000), "at most 4096"),
    ] {
        let error = Program::compile(&expression).unwrap_err();
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn a_pattern_is_re2_and_is_compiled_with_its_rule() {
    assert_eq!(findings(r"!'é'.matches(r'\w') && 'a.b'.matches(r'^\Qa.\E') && 'ab'.matches('^' + 'a')"), [""; 0]);
    for (expression, reason) in
        [(r"'a'.find(r'\pL{150}') == ''", "too large to compile"), ("size('a'.findAll('(')) > 0", "never closed")]
    {
        let error = Program::compile(expression).unwrap_err();
        assert!(error.contains(reason), "{error}");
    }
}
