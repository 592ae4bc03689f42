//! Checks an expression's names, and rewrites it so that it answers to the budget.
//!
//! The interpreter has no limit or interrupt of its own. So every call first looks at the clock,
//! and whatever builds a value pays for its size.

use cel_interpreter::{
    Context,
    common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, LiteralValue, operators},
};
use fleet_shared::text::closest;

use super::{ENV, patterns::Patterns, variables::NAMES};

const MAX_DEPTH: usize = 100;
/// Copies double the tree at each level of nesting, so only this much is copied.
const MAX_COPIED: usize = 100_000;
const TYPES: [&str; 11] =
    ["bool", "bytes", "double", "int", "list", "map", "null_type", "optional_type", "string", "type", "uint"];

/// Rewrites the tree, and gives the patterns that it has written out.
pub(super) fn instrument(tree: &mut IdedExpr) -> Result<Patterns, String> {
    let mut rewriter = Rewriter { bound: Vec::new(), patterns: Patterns::default(), copied: 0 };
    rewriter.visit(tree, 0)?;
    Ok(rewriter.patterns)
}

struct Rewriter {
    /// The variables of the comprehensions around the current node.
    bound: Vec<String>,
    patterns: Patterns,
    /// The size of the arguments that were copied for their cost to be worked out, as they are printed.
    copied: usize,
}

/// The interpreter has no way to ask, but it refuses a second function of a name that it knows.
fn is_function(name: &str) -> bool {
    Context::with_env(ENV.clone()).add_function(name, || true).is_err()
}

fn call(function: &str, args: Vec<IdedExpr>) -> Expr {
    Expr::Call(CallExpr { func_name: function.into(), target: None, args })
}

fn wrap(node: &mut IdedExpr, function: &str) {
    if !matches!(node.expr, Expr::Literal(_)) {
        *node = IdedExpr { id: node.id, expr: call(function, vec![std::mem::take(node)]) };
    }
}

fn is_accumulator(node: &IdedExpr) -> bool {
    matches!(&node.expr, Expr::Ident(name) if name.starts_with('@'))
}

impl Rewriter {
    fn is_variable(&self, name: &str) -> bool {
        NAMES.contains(&name) || self.bound.iter().any(|bound| bound == name)
    }

    fn visit(&mut self, node: &mut IdedExpr, depth: usize) -> Result<(), String> {
        if depth > MAX_DEPTH {
            return Err(format!("the expression is nested deeper than the limit of {MAX_DEPTH} levels"));
        }
        let depth = depth + 1;
        match &mut node.expr {
            Expr::Literal(_) => {}
            Expr::Ident(name) if self.is_variable(name) || TYPES.contains(&name.as_str()) => {}
            Expr::Ident(name) => {
                let hint = closest(name, NAMES).map_or(format!("the variables are {}", NAMES.join(", ")), |meant| {
                    format!("did you mean {meant}?")
                });
                return Err(format!("unknown variable {name}; {hint}"));
            }
            Expr::Select(select) => self.visit(&mut select.operand, depth)?,
            Expr::List(list) => list.elements.iter_mut().try_for_each(|item| self.stored(item, depth))?,
            Expr::Map(map) => {
                for entry in &mut map.entries {
                    if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                        self.stored(&mut entry.key, depth)?;
                        self.stored(&mut entry.value, depth)?;
                    }
                }
            }
            Expr::Comprehension(each) => {
                self.visit(&mut each.iter_range, depth)?;
                self.visit(&mut each.accu_init, depth)?;
                let outer = self.bound.len();
                self.bound.extend([each.iter_var.clone(), each.accu_var.clone()]);
                [&mut each.loop_cond, &mut each.loop_step, &mut each.result]
                    .into_iter()
                    .try_for_each(|part| self.visit(part, depth))?;
                self.bound.truncate(outer);
                // all and exists put off the errors of a step, but not those of the condition.
                wrap(&mut each.loop_cond, "@tick");
                wrap(&mut each.iter_range, "@tick");
            }
            Expr::Call(function) => {
                if self.call(function, depth)? {
                    wrap(node, "@charge");
                }
            }
            Expr::Struct(_) | Expr::Unspecified => return Err("message types are not supported".into()),
        }
        Ok(())
    }

    /// A value that is copied into a list or a map.
    fn stored(&mut self, node: &mut IdedExpr, depth: usize) -> Result<(), String> {
        self.visit(node, depth)?;
        if !matches!(&node.expr, Expr::Call(call) if call.func_name == "@charge") {
            *node = IdedExpr { id: node.id, expr: call("@charge", vec![std::mem::take(node)]) };
        }
        Ok(())
    }

    /// Puts `meter` before a call on `whole`. It gets copies of the call's arguments, to work the cost out.
    fn price(&mut self, meter: &str, whole: &mut IdedExpr, arguments: &[&IdedExpr]) -> Result<(), String> {
        self.copied += format!("{arguments:?}").len();
        if self.copied > MAX_COPIED {
            return Err("the arguments of replace, join, split and indexOf are too complex".into());
        }
        let copies = arguments.iter().map(|argument| (*argument).clone());
        whole.expr = call(meter, [std::mem::take(whole)].into_iter().chain(copies).collect());
        Ok(())
    }

    /// Says whether the call can build a large value.
    fn call(&mut self, function: &mut CallExpr, depth: usize) -> Result<bool, String> {
        let CallExpr { func_name: name, target, args } = function;
        let is_operator = !name.starts_with(|c: char| c.is_ascii_alphabetic());
        match target.as_deref_mut() {
            Some(IdedExpr { expr: Expr::Ident(library), .. })
                if !self.is_variable(library) && is_function(&format!("{library}.{name}")) =>
            {
                args.iter_mut().try_for_each(|argument| self.visit(argument, depth))?;
                if let ("range", [count]) = (name.as_str(), args.as_mut_slice()) {
                    count.expr = call("@numbers", vec![std::mem::take(count)]);
                }
                return Ok(true);
            }
            _ if !is_operator && !is_function(name) => return Err(format!("unknown function {name}")),
            Some(target) => self.visit(target, depth)?,
            None => {}
        }
        args.iter_mut().try_for_each(|argument| self.visit(argument, depth))?;

        if ["matches", "find", "findAll"].contains(&name.as_str())
            && let Some(IdedExpr { expr: Expr::Literal(LiteralValue::String(pattern)), .. }) = args.last()
        {
            self.patterns.add(pattern).map_err(|why| format!("the pattern of {name} {why}"))?;
        }
        match (name.as_str(), target.as_deref_mut(), args.as_slice()) {
            ("matches", ..) => {
                args.splice(..0, target.take().map(|target| *target));
                *name = "@matches".into();
            }
            ("distinct", Some(list), _) => wrap(list, "@pairs"),
            ("replace", Some(whole), [old, new, ..]) | ("join", Some(whole), [old @ new]) => {
                self.price("@places", whole, &[new, old])?;
            }
            ("split", Some(whole), [separator, ..]) => self.price("@pieces", whole, &[separator])?,
            ("indexOf" | "lastIndexOf", Some(whole), [part, ..]) => self.price("@windows", whole, &[part])?,
            _ => {}
        }
        // The interpreter recognises the steps of map, filter, all and exists by their shape.
        if args.iter().any(is_accumulator) {
            return Ok(false);
        }
        let may_be_slow = !is_operator
            || name == "@matches"
            || [operators::ADD, operators::IN, operators::EQUALS, operators::NOT_EQUALS].contains(&name.as_str());
        if may_be_slow
            && let Some(first) =
                target.as_deref_mut().into_iter().chain(args).find(|operand| !matches!(operand.expr, Expr::Literal(_)))
        {
            wrap(first, "@tick");
        }
        Ok(name == operators::ADD
            || (!is_operator
                && !["size", "contains", "startsWith", "endsWith", "hasValue", "orValue", "or", "value", "dyn"]
                    .contains(&name.as_str())))
    }
}
