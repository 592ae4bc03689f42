//! The commands, and their arguments.

use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};
use fleet_shared::{matchers::Matcher, startup::flags::CompletionOptions};

/// A job other than reconciling.
#[derive(Debug, Subcommand)]
pub enum Command {
    /// Show what would change in Fleet, and whom it reaches. Exits 0 for nothing, 1 for something, 2 on failure
    Plan(PlanOptions),
    /// Print Fleet's pipelines as manifests that adopt them
    Export(ExportOptions),
    /// Show where each attribute of a collector comes from, and which pipelines it gets. Exits 1 if it is not found
    Explain {
        /// The collector's ID, display name or host name, or its Collector as NAME or NAMESPACE/NAME
        #[arg(value_name = "COLLECTOR")]
        collector_id: String,
    },
    /// Fetch a sync once, and show what would match, what would not, and why. Exits 1 if a record or a field goes unused
    Preview(PreviewOptions),
    /// Show a Pipeline's rollout, who has which version, and who fails with what. Exits 1 if it is stalled or rolled back, or if most of its collectors fail
    Status(StatusOptions),
    /// Check the CRDs, the webhook, RBAC, Fleet's URL and the token. Exits 1 if a check fails
    Doctor(DoctorOptions),
    /// Print a script that completes this command in a shell
    Completion(CompletionOptions),
}

/// The arguments of `plan`.
#[derive(Args, Debug)]
pub struct PlanOptions {
    /// Manifests to lay over the cluster's: a file, a folder, or - for standard input; repeatable
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    pub(crate) files: Vec<PathBuf>,
    /// Count objects that are not in the files as deleted, except those that a discovery made
    #[arg(long)]
    pub(crate) prune: bool,
    /// Fetch the syncs whose status has no whole result, with their Secrets from the cluster
    #[arg(long)]
    pub(crate) fetch: bool,
    /// For CI: exit 0 for no change or an ordinary one, and 3 for a conflict, something unplanned, a broken dependency or a loss
    #[arg(long)]
    pub(crate) check: bool,
    /// With --check, how many collectors may lose a pipeline
    #[arg(long, default_value_t = 0, value_name = "COUNT", requires = "check")]
    pub(crate) max_lose: usize,
    /// How to print the plan
    #[arg(long, default_value = "text")]
    pub(crate) format: PlanFormat,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum PlanFormat {
    Text,
    Json,
    Markdown,
}

/// How a command prints its answer.
#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
}

/// The arguments of `preview`.
#[derive(Args, Debug)]
pub struct PreviewOptions {
    /// The manifest of a sync: a file, a folder, or - for standard input; repeatable
    #[arg(short = 'f', long = "filename", value_name = "PATH", required = true)]
    pub(crate) files: Vec<PathBuf>,
    /// A folder with one file for each key of the sync's Secret; else the Secret is read from the cluster
    #[arg(long, value_name = "FOLDER")]
    pub(crate) secret_dir: Option<PathBuf>,
}

/// The arguments of `status`.
#[derive(Args, Debug)]
pub struct StatusOptions {
    /// Its name in --namespace, or NAMESPACE/NAME
    pub(crate) pipeline: String,
    /// Go on printing until it is Ready or stalled
    #[arg(long)]
    pub(crate) watch: bool,
    /// How to print it
    #[arg(long, default_value = "text")]
    pub(crate) format: Format,
}

/// The arguments of `export`.
#[derive(Args, Debug)]
pub struct ExportOptions {
    /// Only the pipelines for which this matcher on name, id, configType, enabled or source holds; repeatable
    #[arg(long, value_name = "MATCHER")]
    pub(crate) filter: Vec<Matcher>,
    /// Add a Collector for each active collector, with its remote attributes
    #[arg(long)]
    pub(crate) collectors: bool,
    /// Only the collectors for which this matcher holds; repeatable, and implies --collectors
    #[arg(long, value_name = "MATCHER")]
    pub(crate) collector_filter: Vec<Matcher>,
    /// The namespace of every manifest [default: that in a pipeline's stamp, or none]
    #[arg(long, value_name = "NAMESPACE")]
    pub(crate) target_namespace: Option<String>,
    /// Write one file of contents for each pipeline, and a kustomization that inlines them, into this new or empty folder
    #[arg(long, value_name = "FOLDER")]
    pub(crate) output_dir: Option<PathBuf>,
}

/// The arguments of `doctor`.
#[derive(Args, Debug)]
pub struct DoctorOptions {
    /// Check the rights of this ServiceAccount instead of your own
    #[arg(long, value_name = "NAMESPACE/NAME")]
    pub(crate) service_account: Option<String>,
    /// Also try out what Fleet does not document, on one disabled pipeline and one made-up collector that are removed again
    #[arg(long)]
    pub(crate) probe_writes: bool,
}
