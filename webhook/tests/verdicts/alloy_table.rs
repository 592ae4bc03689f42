//! The table and the checks against Alloy's own answers. Run with `--nocapture` for the figures in the manual.

use std::collections::{BTreeMap, BTreeSet};

use fleet_webhook::contents::alloy::{Settings, Table};
use serde_json::{Map, Value, json};

use crate::{judge_for, public_cases};

const TABLE: &str = include_str!("../../src/contents/alloy/table/components.json");

fn errors(contents: &str, settings: Settings) -> Vec<String> {
    let findings = judge_for(settings, json!({"contents": contents}), Value::Null);
    findings.into_iter().filter(|finding| finding.starts_with("Error")).collect()
}

fn lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).expect("a case is JSON")).collect()
}

#[derive(Default)]
struct Score {
    broken: usize,
    refused: usize,
    refused_by_validate: usize,
}

#[test]
fn nearly_all_that_alloy_refuses_is_refused_and_nothing_that_it_loads() {
    let cases = [lines(include_str!("alloy-loads.jsonl")), lines(&public_cases("alloy-public-loads.jsonl"))].concat();
    for version in [None, "1.18".parse().ok()] {
        let mut scores: BTreeMap<&str, Score> = BTreeMap::new();
        for case in &cases {
            let found = errors(case["contents"].as_str().unwrap(), Settings { version, ..Settings::default() });
            if case["loads"] == true {
                assert_eq!(found, [""; 0], "{}", case["name"]);
                continue;
            }
            if found.is_empty() {
                println!("missed {}: {}", case["name"], case["error"]);
            }
            for change in [case["change"].as_str().unwrap(), "all"] {
                let score = scores.entry(change).or_default();
                score.broken += 1;
                score.refused += usize::from(!found.is_empty());
                score.refused_by_validate += usize::from(case["validate"] == false);
            }
        }
        println!("--alloy-version {version:?}\n| Change | Fail to load | We refuse | validate refuses |");
        for (change, Score { broken, refused, refused_by_validate }) in &scores {
            println!("| {change} | {broken} | {refused} | {refused_by_validate} |");
        }
        assert!(scores["all"].refused * 100 >= scores["all"].broken * 97);
    }
}

fn minor(release: &Value) -> Option<u32> {
    release.as_str()?.strip_prefix("1.")?.parse().ok()
}

/// The fact that holds in release 1.`at`.
fn fact(facts: &Value, at: u32) -> Option<&Value> {
    let holds = |fact: &&Value| {
        minor(&fact["from"]).is_none_or(|from| from <= at) && minor(&fact["to"]).is_none_or(|to| at <= to)
    };
    facts.as_array()?.iter().find(holds)
}

fn members<'t>(table: &'t Value, body: &Value, at: u32) -> BTreeMap<&'t String, &'t Value> {
    let all = body.as_str().and_then(|name| table["bodies"][name].as_object()).into_iter().flatten();
    all.filter_map(|(name, facts)| Some((name, fact(facts, at)?))).collect()
}

/// Compares a body with what reflection found in a running Alloy 1.18.
fn compare(table: &Value, body: &Value, reflected: &Value, path: &str) {
    let (mut attrs, mut blocks) = (Map::new(), Map::new());
    for (name, member) in members(table, body, 18) {
        let required = member["required"] == true;
        if member["block"].is_null() {
            attrs.insert(name.clone(), json!({"required": required, "type": member["type"]}));
            continue;
        }
        // Reflection stops where a block holds its own kind again.
        if path.ends_with("stage.match") {
            continue;
        }
        blocks.insert(name.clone(), json!([required, member["repeats"] == true, member["labelled"] == true]));
        compare(table, &member["block"], &reflected["blocks"][name], &format!("{path} > {name}"));
    }
    let shape = |block: &Value| json!([block["required"], block["repeat"], block["label"] == true]);
    let reflected_blocks = reflected["blocks"].as_object().into_iter().flatten();
    assert_eq!(json!(attrs), reflected["attrs"], "{path}");
    assert_eq!(
        blocks,
        reflected_blocks.map(|(name, block)| (name.clone(), shape(block))).collect::<Map<_, _>>(),
        "{path}"
    );
}

#[test]
fn the_table_has_every_component_and_agrees_with_reflection() {
    let table: Value = serde_json::from_str(TABLE).unwrap();
    let components = table["components"].as_object().unwrap();
    let newest: Vec<_> = components.values().filter_map(|facts| fact(facts, 18)).collect();
    assert_eq!(newest.len(), 184);
    assert!(newest.iter().all(|component| component["arguments"] != "any" && component["exports"] != "any"));

    let reflected = lines(&public_cases("alloy-components.jsonl"));
    for component in &reflected {
        let name = component["name"].as_str().unwrap();
        let ours = fact(&components[name], 18).unwrap();
        assert_eq!(ours["stability"], component["stability"], "{name}");
        compare(&table, &ours["arguments"], component, name);
        compare(&table, &ours["exports"], &json!({"attrs": component["exports"]}), &format!("exports of {name}"));
    }
    println!("{} components agree", reflected.len());
}

/// The table as it would have been generated when 1.`last` was the newest release.
fn cut_off(mut table: Value, last: u32) -> &'static Table {
    let cut = |names: &mut Value| {
        names.as_object_mut().expect("names").retain(|_, facts| {
            let facts = facts.as_array_mut().expect("facts");
            facts.retain(|fact| minor(&fact["from"]).is_none_or(|from| from <= last));
            !facts.is_empty()
        });
    };
    ["components", "configuration", "library"].into_iter().for_each(|section| cut(&mut table[section]));
    table["bodies"].as_object_mut().expect("bodies").values_mut().for_each(cut);
    table["releases"].as_array_mut().expect("releases").retain(|release| minor(release) <= Some(last));
    Box::leak(Box::new(Table::parse(&table.to_string()).expect("a table")))
}

/// Each argument and block that 1.18 has and 1.`last` lacks, as the lines that lead to it and use it.
fn additions(table: &Value, body: &Value, last: u32, path: &[String], found: &mut Vec<Vec<String>>) {
    let old = members(table, body, last);
    for (name, member) in members(table, body, 18) {
        let label = if member["labelled"] == true { "\"x\" " } else { "" };
        let line = match member["type"].as_str() {
            Some(list) if list.starts_with("list(") => format!("{name} = []"),
            Some(_) => format!("{name} = null"),
            None => format!("{name} {label}{{"),
        };
        let longer = [path, std::slice::from_ref(&line)].concat();
        if !old.contains_key(name) {
            found.push(longer);
        } else if !path.contains(&line) {
            additions(table, &member["block"], last, &longer, found);
        }
    }
}

/// How many of the additions since 1.`last` a table of that time refuses, and how many there are.
fn refused_additions(last: u32) -> (usize, usize) {
    let table: Value = serde_json::from_str(TABLE).expect("the table is JSON");
    let mut added = Vec::new();
    for (name, facts) in table["components"].as_object().expect("components") {
        let opening = [format!("{name} \"x\" {{")];
        match (fact(facts, last), fact(facts, 18)) {
            (None, Some(_)) => added.push(opening.to_vec()),
            (Some(_), Some(component)) => additions(&table, &component["arguments"], last, &opening, &mut added),
            (_, None) => {}
        }
    }
    let settings = Settings { table: Some(cut_off(table, last)), ..Settings::default() };

    let mut refused = BTreeSet::new();
    for lines in &added {
        let closing = "}\n".repeat(lines.iter().filter(|line| line.ends_with('{')).count());
        let own_line = format!("spec.contents:{}:", lines.len());
        let found = errors(&format!("{}\n{closing}", lines.join("\n")), settings);
        refused
            .extend(found.into_iter().filter(|error| error.contains(&own_line)).map(|error| (lines.join(" "), error)));
    }

    println!("cut off at 1.{last}, {} of {} are refused: {refused:#?}", refused.len(), added.len());
    (refused.len(), added.len())
}

#[test]
fn an_old_table_refuses_under_one_percent_of_what_later_releases_added() {
    let (refused, added) = refused_additions(12);
    assert!(added > 200 && refused * 100 < added);

    // The rule was not tuned on what 1.9 to 1.12 added.
    let (refused, added) = refused_additions(8);
    assert!(added > 400 && refused * 20 < added);
}
