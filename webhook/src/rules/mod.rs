//! Rules as data: the built-in catalogue, administrators' AdmissionRules, and the CEL under both.

pub mod catalogue;
pub mod cel;
pub mod custom;
