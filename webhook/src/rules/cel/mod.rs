//! CEL with a budget. Nothing outside this module touches the interpreter.

mod functions;
mod instrument;
mod patterns;
mod share;
mod variables;

use std::{
    sync::{Arc, LazyLock},
    time::Instant,
};

use cel_interpreter::{
    Context, Env, ExecutionError, Value,
    common::{
        ast::IdedExpr,
        types::{CelBool, CelString},
        value::Val,
    },
    extensions,
};
use fleet_shared::{budget, text::clip};
pub use share::with_budget;
pub use variables::{Inputs, Scope, with_scope};

/// The longest expression, in characters.
pub const MAX_SOURCE: usize = 4096;

/// About the most memory that one character of an expression becomes.
const TREE_BYTES: usize = 200;

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    let libraries =
        [extensions::strings, extensions::lists, extensions::math, extensions::encoders, functions::declare];
    libraries.into_iter().try_for_each(|library| env.add_extension(library)).expect("the CEL libraries do not clash");
    Arc::new(env)
});

/// A compiled expression whose functions and variables all exist.
#[derive(Debug)]
pub struct Program {
    tree: IdedExpr,
    patterns: patterns::Patterns,
}

impl Program {
    /// Compiles `source`, or says what is wrong with it.
    pub fn compile(source: &str) -> Result<Self, String> {
        if source.chars().count() > MAX_SOURCE {
            return Err(format!("an expression is at most {MAX_SOURCE} characters"));
        }
        budget::spend(source.len() * TREE_BYTES).map_err(share::explain)?;
        let compile = || {
            let program = ENV.compile(source).map_err(|failure| match failure.errors.first() {
                Some(error) => {
                    format!("does not compile at {}:{}: {}", error.pos.0, error.pos.1, clip(&error.msg, 200))
                }
                None => "does not compile".into(),
            })?;
            let mut tree = program.expression().clone();
            instrument::instrument(&mut tree).map(|patterns| Self { tree, patterns })
        };
        // The parser needs far more stack than most threads have. This one's is given back at once.
        let began = Instant::now();
        let compiled = std::thread::scope(|threads| {
            let thread = std::thread::Builder::new().stack_size(256 << 20).spawn_scoped(threads, compile);
            thread.map_err(|error| error.to_string())?.join().unwrap_or_else(|_| Err("does not compile".into()))
        });
        budget::spend_time(began.elapsed());
        let program = compiled?;
        budget::spend(program.patterns.cost as usize).map_err(share::explain)?;
        Ok(program)
    }

    fn evaluate<T>(&self, scope: &Scope<'_>, read: impl FnOnce(&dyn Val) -> Result<T, String>) -> Result<T, String> {
        budget::check().map_err(share::explain)?;
        let mut context = Context::with_env(ENV.clone());
        context.set_variable_resolver(scope);
        let value = Value::resolve_val(&self.tree, &context);
        // A logical operator can swallow the error of an overrun, so the budget has the last word.
        budget::check().map_err(share::explain)?;
        read(value.map_err(|error| describe(&error))?.as_ref())
    }

    /// Evaluates a test.
    pub fn holds(&self, scope: &Scope<'_>) -> Result<bool, String> {
        self.evaluate(scope, |value| match value.downcast_ref::<CelBool>() {
            Some(truth) => Ok(*truth.inner()),
            None => Err(format!("the expression gives {}, not true or false", value.get_type().name())),
        })
    }

    /// Evaluates a message; `None` if that fails or gives no string.
    pub fn text(&self, scope: &Scope<'_>) -> Option<String> {
        self.evaluate(scope, |value| Ok(value.downcast_ref::<CelString<'_>>().map(|text| clip(text, 600).into())))
            .ok()?
    }
}

/// The interpreter's own messages quote the values involved, which can be secrets.
fn describe(error: &ExecutionError) -> String {
    match error {
        ExecutionError::NoSuchKey(key) => format!("there is no key {}; test with has() or use .?", clip(key, 60)),
        ExecutionError::UndeclaredReference(name) => format!("{} is not available for this object", clip(name, 60)),
        ExecutionError::FunctionError { function, .. } if function == patterns::TOO_COSTLY => {
            "a pattern is too costly to search this text with; use lower repeat counts".into()
        }
        ExecutionError::FunctionError { function, .. } => {
            format!("{} failed on its arguments", function.trim_start_matches('@'))
        }
        ExecutionError::IndexOutOfBounds(..) => "an index is out of range".into(),
        ExecutionError::DivisionByZero(..) | ExecutionError::RemainderByZero(..) => "division by zero".into(),
        ExecutionError::Overflow(..) => "a number overflowed".into(),
        _ => "a value has the wrong type for what is done with it".into(),
    }
}
