//! The `blocks` variable of CEL rules.

use fleet_shared::budget;
use serde_json::{Map, Value, json};

use super::{Block, Expression, Statement, blocks, parse};
use crate::{
    REVIEW_LIMIT,
    json::{ENTRY_BYTES, MAP_BYTES, VALUE_BYTES},
};

const MAX_IMPORT_DEPTH: usize = 8;

/// The top-level blocks, each followed by what it holds if it is a `declare`, a `foreach` or an
/// `import.string`. `None` if that is too much to build: a wrapped block is listed once for each wrapper around it.
pub fn blocks_view(body: &[Statement<'_>]) -> Option<Value> {
    let mut listed = Vec::new();
    budget::ensure(REVIEW_LIMIT, || list(body, 0, &mut listed))?;
    Some(Value::Array(listed))
}

fn list(body: &[Statement<'_>], imports: usize, listed: &mut Vec<Value>) -> Option<()> {
    for block in blocks(body) {
        listed.push(block_view(block)?);
        match &*block.name {
            "declare" => list(&block.body, imports, listed)?,
            "foreach" => blocks(&block.body).try_for_each(|template| list(&template.body, imports, listed))?,
            "import.string" if imports == MAX_IMPORT_DEPTH => return None,
            "import.string" => {
                let imported = parse(block.text("content").unwrap_or_default()).unwrap_or_default();
                list(&imported, imports + 1, listed)?;
            }
            _ => {}
        }
    }
    budget::spend(0).ok()
}

fn block_view(block: &Block<'_>) -> Option<Value> {
    let has_attributes = block.body.iter().any(|statement| matches!(statement, Statement::Attribute(_)));
    let maps = if has_attributes { 3 } else { 1 };
    budget::spend(maps * MAP_BYTES + 2 * VALUE_BYTES + block.name.len() + block.label.len()).ok()?;
    let mut attributes = Map::new();
    let mut expressions = Map::new();
    let mut inner = Vec::new();
    for statement in &block.body {
        match statement {
            Statement::Block(nested) => inner.push(block_view(nested)?),
            Statement::Attribute(attribute) => {
                budget::spend(2 * (ENTRY_BYTES + attribute.name.len() + attribute.source.len())).ok()?;
                attributes.insert(attribute.name.into(), literal(&attribute.value)?);
                expressions.insert(attribute.name.into(), attribute.source.into());
            }
        }
    }
    let mut view = json!({"name": block.name, "label": block.label});
    view["attributes"] = attributes.into();
    view["expressions"] = expressions.into();
    view["blocks"] = inner.into();
    Some(view)
}

/// What is computed on the collector is null here.
fn literal(expression: &Expression<'_>) -> Option<Value> {
    Some(match expression {
        Expression::Null | Expression::Reference(..) | Expression::Computed(_) | Expression::Operation(..) => {
            Value::Null
        }
        Expression::Bool(value) => json!(value),
        Expression::Text(text) => json!(text),
        Expression::Number(digits, negative) => {
            let signed = format!("{}{digits}", if *negative { "-" } else { "" });
            signed.parse::<i64>().map_or_else(|_| json!(signed.parse::<f64>().ok()), Value::from)
        }
        Expression::List(items) => {
            budget::spend((4 + items.len()) * VALUE_BYTES).ok()?;
            items.iter().map(literal).collect::<Option<_>>()?
        }
        Expression::Object(fields) => {
            budget::spend(MAP_BYTES + fields.len() * ENTRY_BYTES).ok()?;
            fields.iter().map(|(key, value)| Some((key.to_string(), literal(value)?))).collect::<Option<_>>()?
        }
    })
}
