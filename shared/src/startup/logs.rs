//! Logs, on standard error.

use clap::{Args, ValueEnum};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{Layer, filter::Targets, fmt, layer::SubscriberExt, util::SubscriberInitExt};

/// How to log.
#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Logs")]
pub struct LogFlags {
    /// debug, info, warn, error, panic, or a verbosity number [default: info]
    #[arg(long, value_name = "LEVEL", value_parser = level)]
    zap_log_level: Option<LevelFilter>,
    /// The format of a line [default: json]
    #[arg(long, value_name = "FORMAT")]
    zap_encoder: Option<Encoder>,
    /// Default to console lines at debug level
    #[arg(long)]
    zap_devel: bool,
    /// Has no effect: logs carry no stack traces
    #[arg(long, value_name = "LEVEL")]
    zap_stacktrace_level: Option<String>,
    /// Has no effect: times are always RFC 3339
    #[arg(long, value_name = "ENCODING")]
    zap_time_encoding: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Encoder {
    Json,
    Console,
}

fn level(text: &str) -> Result<LevelFilter, String> {
    match text.to_lowercase().as_str() {
        "debug" => Ok(LevelFilter::DEBUG),
        "info" => Ok(LevelFilter::INFO),
        "warn" => Ok(LevelFilter::WARN),
        "error" | "panic" => Ok(LevelFilter::ERROR),
        number if number.parse::<u32>().is_ok_and(|verbosity| verbosity > 0) => Ok(LevelFilter::DEBUG),
        _ => Err("use debug, info, warn, error, panic or a number above zero".into()),
    }
}

impl LogFlags {
    /// Starts logging for the whole process.
    pub fn install(&self) {
        let level = self.zap_log_level.unwrap_or(if self.zap_devel { LevelFilter::DEBUG } else { LevelFilter::INFO });
        // Libraries log bodies and queries, which can hold secrets. Their errors reach us as values.
        let filter = Targets::new().with_target("fleet", level);
        let lines = fmt::layer().with_writer(std::io::stderr).with_ansi(false);
        let lines = match self.zap_encoder.unwrap_or(if self.zap_devel { Encoder::Console } else { Encoder::Json }) {
            Encoder::Json => lines.json().flatten_event(true).with_current_span(false).with_span_list(false).boxed(),
            Encoder::Console => lines.boxed(),
        };
        tracing_subscriber::registry().with(lines.with_filter(filter)).init();
    }
}
