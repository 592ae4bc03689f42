//! Alloy's syntax, what a pipeline gives to other pipelines and takes from them, and its rewriting for rollouts.

mod interface;
mod lexer;
mod parser;
pub mod rewrite;
mod signal;
mod tree;

pub use interface::{Import, Injection, Interface, Mismatch};
pub use parser::{MAX_DEPTH, parse};
pub use signal::Signal;
pub use tree::*;
