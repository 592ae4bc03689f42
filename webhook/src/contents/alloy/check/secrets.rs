//! Finds credentials that are written out.

use super::Report;
use crate::contents::{
    alloy::{Expression, Statement},
    secrets::is_secret_name,
};

pub(super) fn check(body: &[Statement<'_>], report: &mut Report<'_, '_>) {
    for statement in body {
        match statement {
            Statement::Block(block) => check(&block.body, report),
            Statement::Attribute(attribute) => check_value(attribute.name, &attribute.value, attribute.offset, report),
        }
    }
}

fn check_value(name: &str, value: &Expression<'_>, offset: usize, report: &mut Report<'_, '_>) {
    match value {
        Expression::Text(text) if !text.is_empty() && is_secret_name(name) => {
            let advice = "use sys.env or a component that reads it";
            let message = || format!("{name} is written out, and every reader of the pipeline sees it; {advice}");
            report.always("literal-secret", offset, message);
        }
        Expression::Object(fields) => fields.iter().for_each(|(key, value)| check_value(key, value, offset, report)),
        _ => {}
    }
}
