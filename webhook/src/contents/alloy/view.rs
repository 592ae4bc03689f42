//! The `blocks` variable of CEL rules.

use serde_json::{Map, Value, json};

use super::{Block, Expression, Statement, blocks, parse};

/// A wrapped block is listed once for each wrapper around it, so the view is bounded by itself.
const MAX_BYTES: usize = 64 << 20;
/// About what one value costs in memory, before its text.
const VALUE_BYTES: usize = 100;
const MAX_IMPORT_DEPTH: usize = 8;

/// The top-level blocks, each followed by what it holds if it is a `declare`, a `foreach` or an
/// `import.string`. `None` if that is too much to build.
pub fn blocks_view(body: &[Statement<'_>]) -> Option<Value> {
    let (mut view, mut listed) = (View { bytes_left: MAX_BYTES }, Vec::new());
    view.list(body, 0, &mut listed).map(|()| Value::Array(listed))
}

struct View {
    bytes_left: usize,
}

impl View {
    fn spend(&mut self, values: usize, text: usize) -> Option<()> {
        self.bytes_left = self.bytes_left.checked_sub(values * VALUE_BYTES + text)?;
        Some(())
    }

    fn list(&mut self, body: &[Statement<'_>], imports: usize, listed: &mut Vec<Value>) -> Option<()> {
        for block in blocks(body) {
            listed.push(self.block(block)?);
            match &*block.name {
                "declare" => self.list(&block.body, imports, listed)?,
                "foreach" => blocks(&block.body).try_for_each(|template| self.list(&template.body, imports, listed))?,
                "import.string" if imports == MAX_IMPORT_DEPTH => return None,
                "import.string" => self.list(
                    &parse(block.text("content").unwrap_or_default()).unwrap_or_default(),
                    imports + 1,
                    listed,
                )?,
                _ => {}
            }
        }
        Some(())
    }

    fn block(&mut self, block: &Block<'_>) -> Option<Value> {
        self.spend(6, block.name.len() + block.label.len())?;
        let (mut attributes, mut expressions, mut inner) = (Map::new(), Map::new(), Vec::new());
        for statement in &block.body {
            match statement {
                Statement::Block(nested) => inner.push(self.block(nested)?),
                Statement::Attribute(attribute) => {
                    self.spend(1, 2 * (attribute.name.len() + attribute.source.len()))?;
                    attributes.insert(attribute.name.into(), self.literal(&attribute.value)?);
                    expressions.insert(attribute.name.into(), attribute.source.into());
                }
            }
        }
        let mut view = json!({"name": block.name, "label": block.label});
        (view["attributes"], view["expressions"], view["blocks"]) =
            (attributes.into(), expressions.into(), inner.into());
        Some(view)
    }

    /// What is computed on the collector is null here.
    fn literal(&mut self, expression: &Expression<'_>) -> Option<Value> {
        self.spend(1, 0)?;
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
            Expression::List(items) => items.iter().map(|item| self.literal(item)).collect::<Option<_>>()?,
            Expression::Object(fields) => fields
                .iter()
                .map(|(key, value)| Some((key.to_string(), self.literal(value)?)))
                .collect::<Option<_>>()?,
        })
    }
}
