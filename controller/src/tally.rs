//! The first name of [`WorkMetrics`](crate::metrics::WorkMetrics).

/// Counts the work of all reconcilers.
#[deprecated(note = "renamed to metrics::WorkMetrics")]
pub type Tally = crate::metrics::WorkMetrics;
