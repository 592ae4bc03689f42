//! The pipelines that are rolled out, in numbered versions. Each version puts its number on the data.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Workload {
    /// Tails a file.
    Logs,
    /// Takes pushes of logs on a port.
    Listener,
    Metrics,
    Otlp,
    /// Exports a receiver, to which another pipeline sends a file.
    Destination,
}

/// What an edit does beside changing the number.
#[derive(Clone, Copy, Debug)]
pub(super) struct Version {
    pub(super) number: u32,
    /// How many more rules its transform has. They change nothing, but a switch needs a copy for them.
    pub(super) extra_rules: usize,
    /// Whether it has an expression that admission cannot see, and Alloy cannot compile.
    pub(super) is_broken: bool,
}

/// The value of the variable `BROKEN`.
pub(super) const BROKEN: &str = "(";

const FILE: &str = r#"
loki.source.file "app" {
  targets    = [{ __path__ = sys.env("LOG_FILE"), job = "app" }]
  forward_to = [NEXT]
}"#;

const LISTENER: &str = r#"
loki.source.api "app" {
  http {
    listen_address = "127.0.0.1"
    listen_port    = sys.env("PORT")
  }
  forward_to = [loki.process.app.receiver]
}"#;

const LOKI: &str = r#"
loki.process "app" {
  stage.static_labels { values = { version = "NUMBER" } }
  RULES
  forward_to = [loki.write.out.receiver]
}
loki.write "out" {
  endpoint {
    url        = sys.env("SINK") + "/lokiQUERY"
    batch_wait = "200ms"
  }
}"#;

const METRICS: &str = r#"
prometheus.scrape "app" {
  targets         = [{ __address__ = sys.env("TARGET") }]
  scrape_interval = "1s"
  scrape_timeout  = "1s"
  forward_to      = [prometheus.relabel.app.receiver]
}
prometheus.relabel "app" {
  rule {
    target_label = "version"
    replacement  = "NUMBER"
  }
  RULES
  forward_to = [prometheus.remote_write.out.receiver]
}
prometheus.remote_write "out" {
  endpoint {
    url = sys.env("SINK") + "/prometheus"
    queue_config { batch_send_deadline = "500ms" }
    metadata_config { send = false }
  }
}"#;

const OTLP: &str = r#"
otelcol.receiver.otlp "app" {
  http { endpoint = "127.0.0.1:" + sys.env("PORT") }
  output { logs = [otelcol.processor.transform.app.input] }
}
otelcol.processor.transform "app" {
  log_statements {
    context    = "log"
    statements = [`set(log.attributes["version"], "NUMBER")`]
  }
  RULES
  output { logs = [otelcol.exporter.otlphttp.out.input] }
}
otelcol.exporter.otlphttp "out" {
  encoding = "json"
  client {
    endpoint    = sys.env("SINK")
    compression = "none"
  }
}"#;

impl Workload {
    pub(super) const ALL: [Self; 5] = [Self::Logs, Self::Listener, Self::Metrics, Self::Otlp, Self::Destination];

    /// The name of its Pipeline, and of its collectors' group.
    pub(super) fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub(super) fn contents(self, version: Version) -> String {
        let text = match self {
            Self::Logs => FILE.replace("NEXT", "loki.process.app.receiver") + LOKI,
            Self::Listener => LISTENER.to_owned() + LOKI,
            Self::Metrics => METRICS.to_owned(),
            Self::Otlp => OTLP.to_owned(),
            Self::Destination => format!("export \"logs\" {{ value = loki.process.app.receiver }}{LOKI}"),
        };
        let mut rules = self.rule(None).repeat(version.extra_rules);
        if version.is_broken {
            rules += &self.rule(Some("sys.env(\"BROKEN\")"));
        }
        // A shared destination changes its address too.
        let query = if self == Self::Destination { "?version=NUMBER" } else { "" };
        text.replace("QUERY", query).replace("RULES", &rules).replace("NUMBER", &version.number.to_string())
    }

    /// A rule with this expression, or with one that does nothing.
    fn rule(self, expression: Option<&str>) -> String {
        match self {
            Self::Otlp => {
                let statement = expression.unwrap_or(r#"`delete_key(log.attributes, "none")`"#);
                format!("log_statements {{\ncontext = \"log\"\nstatements = [{statement}]\n}}\n")
            }
            Self::Metrics => {
                format!("rule {{\naction = \"labeldrop\"\nregex = {}\n}}\n", expression.unwrap_or("\"none\""))
            }
            _ => format!("stage.regex {{ expression = {} }}\n", expression.unwrap_or("\"(?P<none>none)\"")),
        }
    }

    /// The contents of a second Pipeline, which is never edited.
    pub(super) fn reader(self) -> Option<String> {
        let export = r#"argument.pipeline_exports.value["destination"]["logs"]"#;
        (self == Self::Destination).then(|| FILE.replace("NEXT", export))
    }
}
