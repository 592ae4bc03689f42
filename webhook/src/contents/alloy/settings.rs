//! Which Alloy a pipeline is judged for.

use std::{fmt, str::FromStr};

use clap::{Args, ValueEnum};

use super::table::Table;

/// A minor release of Alloy. A patch release accepts what its minor release does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    major: u32,
    minor: u32,
}

impl Version {
    /// The release after this one.
    pub(super) fn next(self) -> Self {
        Self { minor: self.minor.saturating_add(1), ..self }
    }
}

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let mut parts = text.strip_prefix('v').unwrap_or(text).splitn(3, '.');
        let mut number = || parts.next()?.parse().ok();
        let version = number().zip(number()).map(|(major, minor)| Self { major, minor });
        let patch_is_numbered = parts.next().is_none_or(|patch| patch.starts_with(|c: char| c.is_ascii_digit()));
        version.filter(|_| patch_is_numbered).ok_or_else(|| "write Alloy's version like 1.18 or v1.18.1".into())
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

/// A value of Alloy's `--stability.level`. Each allows more than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Stability {
    /// Alloy's default
    GenerallyAvailable,
    /// Components in public preview too
    PublicPreview,
    /// Everything
    Experimental,
}

/// What is known of the collectors.
#[derive(Args, Clone, Copy, Debug, Default)]
#[group(id = "alloy")]
pub struct Settings {
    /// The version of Alloy that the fleet runs [default: refuse only what no known version loads]
    #[arg(long = "alloy-version", id = "alloy_version", global = true, value_name = "VERSION")]
    pub version: Option<Version>,
    /// The fleet's --stability.level [default: warn of whatever is not generally available]
    #[arg(long = "alloy-stability", global = true, value_name = "LEVEL")]
    pub stability: Option<Stability>,
    /// A table of Alloy's components, to use instead of the built-in one
    #[arg(long = "alloy-components", global = true, value_name = "FILE", value_parser = Table::load)]
    pub table: Option<&'static Table>,
    /// Whether the text is a collector's main configuration, and not a pipeline.
    #[arg(skip)]
    pub whole_config: bool,
}
