//! The generator on a small imitation of Alloy's layout.

use serde_json::{Value, json};

use crate::{layout, merge, release, sources::Sources};

const COMPONENT: &str = r#"package kettle
import (
    "time"
    "example.com/foreign"
    "github.com/grafana/alloy/internal/component"
    "github.com/grafana/alloy/internal/component/parts"
    "github.com/grafana/alloy/internal/featuregate"
)
const name = "home.kettle"
func init() {
    component.Register(component.Registration{
        Name: name, Stability: featuregate.StabilityPublicPreview, Args: Arguments{}, Exports: nil,
    })
}
type Arguments struct {
    Wait    time.Duration  `alloy:"wait,attr"`
    Unknown foreign.Thing  `alloy:"unknown,attr,optional"`
    Modes   []Mode         `alloy:"modes,attr,optional"`
    Shared  spares.Shared  `alloy:",squash"`
    Steps   []Step         `alloy:"step,enum,optional"`
    Odd     *Odd           `alloy:"odd,block,optional"`
    hidden  int
    // EXTRA
}
type Mode int
func (m *Mode) UnmarshalText(text []byte) error { return nil }
type Step struct {
    Nest *Nest `alloy:"nest,block,optional"`
}
type Nest struct {
    Name  string `alloy:",label"`
    Steps []Step `alloy:"step,enum,optional"`
}
type Odd struct {
    A string `alloy:"a,attr"`
}
func (o *Odd) UnmarshalAlloy(f func(any) error) error { var other map[string]any; return f(&other) }
"#;

const LIBRARY: &str = r#"package stdlib
import "strings"
var DeprecatedIdentifiers = map[string]any{"lower": strings.ToLower}
var Identifiers = map[string]any{"string": str}
var str = map[string]any{"to_lower": strings.ToLower, "pad": pad, "three": three}
func pad(left, right string, more ...int) ([]string, error) { return nil, nil }
var three = value.RawFunction(func(args ...Value) { if len(args) != 3 { return } })
"#;

/// The table of releases that differ by one more field each, the first of which is too old to be described.
fn table(extras: &[&str]) -> Value {
    let mut releases = Vec::new();
    for (extra, minor) in extras.iter().zip(7..) {
        let mut sources = Sources::default();
        let all = "package all\nimport _ \"github.com/grafana/alloy/internal/component/kettle\"\n";
        let shared = "package spares\ntype Shared struct {\n Litres float64 `alloy:\"litres,attr,optional\"`\n}\n";
        sources.add("internal/component/all/all.go", all.into());
        sources.add("internal/component/kettle/kettle.go", COMPONENT.replace("// EXTRA", extra));
        sources.add("internal/component/parts/parts.go", shared.into());
        sources.add("syntax/internal/stdlib/stdlib.go", LIBRARY.into());
        releases.push(release::read(minor, &sources).unwrap());
    }
    serde_json::from_str(&layout::render(&merge::merge(&releases, 8).unwrap()).unwrap()).unwrap()
}

#[test]
fn tags_become_members_and_what_cannot_be_read_is_anything() {
    let table = table(&["", ""]);

    let component = json!([{"stability": "public-preview", "arguments": "kettle.Arguments"}]);
    assert_eq!(table["components"], json!({"home.kettle": component}));
    let nest = json!([{"block": "kettle.Nest", "repeats": true, "labelled": true}]);
    let arguments = json!({
        "wait": [{"type": "duration", "required": true}],
        "unknown": [{"type": "any"}],
        "modes": [{"type": "list(text:kettle.Mode)"}],
        "litres": [{"type": "number"}],
        "step.nest": nest,
        "odd": [{"block": "any"}],
    });
    assert_eq!(table["bodies"], json!({"kettle.Arguments": arguments, "kettle.Nest": {"step.nest": nest}}));
}

#[test]
fn each_fact_stands_once_with_its_range() {
    let (old, text, flag) = ("O bool `alloy:\"old,attr\"`", "X string `alloy:\"x,attr\"`", "X bool `alloy:\"x,attr\"`");
    let table = table(&[old, "", text, text, flag]);

    assert_eq!(table["releases"], json!(["1.8", "1.9", "1.10", "1.11"]));
    let arguments = &table["bodies"]["kettle.Arguments"];
    assert_eq!(arguments["old"], json!([{"to": "1.7", "type": "bool", "required": true}]));
    let changed = json!([
        {"from": "1.9", "to": "1.10", "type": "string", "required": true},
        {"from": "1.11", "type": "bool", "required": true},
    ]);
    assert_eq!(arguments["x"], changed);
}

#[test]
fn functions_have_their_signatures_and_successors() {
    let library = &table(&["", ""])["library"];

    assert_eq!(library["lower"][0]["superseded_by"], "string.to_lower");
    let pad = json!({"gives": "list(string)", "takes": {"types": ["string", "string", "number"], "least": 2}});
    assert_eq!(library["string.pad"][0], pad);
    assert_eq!(library["string.three"][0]["takes"], json!({"types": ["any"], "least": 3, "most": 3}));
}
