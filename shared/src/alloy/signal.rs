//! The signal of a receiver, from the names of components. A test holds these rules against the table of components.

use std::fmt;

/// What a receiver takes. Alloy converts none of these into another by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    /// Prometheus metrics.
    Prometheus,
    /// Loki logs.
    Loki,
    /// Pyroscope profiles.
    Pyroscope,
    /// OpenTelemetry data.
    OpenTelemetry,
}

impl Signal {
    /// The signal of the export `field` of a component, if that is known to be a receiver.
    pub fn received_by(component: &str, field: &str) -> Option<Self> {
        match (component, field) {
            ("otelcol.receiver.prometheus", "receiver") => Some(Self::Prometheus),
            ("otelcol.receiver.loki", "receiver") => Some(Self::Loki),
            (_, "receiver") => Self::of_family(component),
            (_, "input") if component.starts_with("otelcol.") => Some(Self::OpenTelemetry),
            _ => None,
        }
    }

    /// The signal that a component sends to the receivers in an argument, such as `forward_to` or `output.logs`.
    pub fn sent_by(component: &str, argument: &str) -> Option<Self> {
        match (component, argument) {
            ("otelcol.exporter.prometheus", "forward_to") => Some(Self::Prometheus),
            ("otelcol.exporter.loki", "forward_to") | ("faro.receiver", "output.logs") => Some(Self::Loki),
            (_, "forward_to") => Self::of_family(component),
            ("faro.receiver" | "beyla.ebpf", "output.traces") => Some(Self::OpenTelemetry),
            (_, "output.metrics" | "output.logs" | "output.traces") if component.starts_with("otelcol.") => {
                Some(Self::OpenTelemetry)
            }
            _ => None,
        }
    }

    fn of_family(component: &str) -> Option<Self> {
        match component.split_once('.')?.0 {
            "prometheus" => Some(Self::Prometheus),
            "loki" | "database_observability" => Some(Self::Loki),
            "pyroscope" => Some(Self::Pyroscope),
            _ => None,
        }
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Prometheus => "Prometheus metrics",
            Self::Loki => "Loki logs",
            Self::Pyroscope => "Pyroscope profiles",
            Self::OpenTelemetry => "OpenTelemetry data",
        })
    }
}
