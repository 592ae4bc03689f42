//! Alloy's syntax, and what a pipeline gives to other pipelines and takes from them.

mod interface;
mod lexer;
mod parser;
mod signal;
mod tree;

pub use interface::{Import, Injection, Interface, Mismatch};
pub use parser::{MAX_DEPTH, parse};
pub use signal::Signal;
pub use tree::*;
