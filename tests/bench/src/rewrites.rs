//! Has a real Alloy load the trial and the switch of each case, as a rollout would serve them.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use fleet_harness::{alloy::Alloy, simulator::Stack, wait::until};
use fleet_shared::alloy::{self, rewrite};
use regex::Regex;
use serde_json::Value;
use tokio::net::{TcpListener, UnixListener};

use crate::row;

const MARK: &str = "fleet_rollout_0123456789ab";
/// Alloy refuses these in a module, and public files are whole configurations.
const SERVICES: [&str; 3] = ["livedebugging", "logging", "tracing"];

/// How one case has gone.
enum Verdict {
    /// It does not run by itself.
    Skipped,
    /// With the switches to and from it, if it is a change.
    Loaded(Vec<rewrite::Switch>),
    Failed(String),
}

/// Says whether everything has loaded.
pub(crate) async fn run(program: &Path, files: &[PathBuf]) -> bool {
    let interfaces = fs::read_to_string("/proc/net/dev").expect("this is Linux");
    let has_only_loopback = interfaces.lines().skip(2).all(|line| line.trim_start().starts_with("lo:"));
    assert!(has_only_loopback, "what loads also runs, so use a network namespace with only loopback");
    let mocks = Mocks::start().await;
    let mut has_passed = true;
    for file in files {
        let cases = read(file, &mocks);
        // Cases use the same ports, so they take turns.
        let mut verdicts = Vec::new();
        for name in cases.keys() {
            verdicts.push((name, judge(program, name, &cases).await));
        }
        has_passed &= report(file, &verdicts);
    }
    has_passed
}

fn read(file: &Path, mocks: &Mocks) -> BTreeMap<String, String> {
    let mut cases = BTreeMap::new();
    for line in fs::read_to_string(file).expect("the file can be read").lines() {
        let case: Value = serde_json::from_str(line).expect("each line is JSON");
        let text = |field: &str| case[field].as_str().expect("a case has a name and contents");
        if case["loads"] != false {
            cases.insert(text("name").to_owned(), mocks.confine(&without_services(text("contents"))));
        }
    }
    cases
}

fn without_services(contents: &str) -> String {
    let Ok(body) = alloy::parse(contents) else { return contents.to_owned() };
    let kept = alloy::blocks(&body).filter(|block| !SERVICES.contains(&&*block.name));
    kept.map(|block| format!("{}\n", &contents[block.span()])).collect()
}

async fn judge(program: &Path, name: &str, cases: &BTreeMap<String, String>) -> Verdict {
    let contents = &cases[name];
    if !runs(program, contents).await {
        return Verdict::Skipped;
    }
    let original = name.split_once('/').and_then(|(original, _)| cases.get(original));
    let Some(original) = original else {
        return try_as_new(program, contents).await.map_or_else(Verdict::Failed, |()| Verdict::Loaded(Vec::new()));
    };
    let mut switches = Vec::new();
    for (stable, new) in [(original, contents), (contents, original)] {
        match roll_out(program, stable, new).await {
            Ok(switch) => switches.push(switch),
            Err(why) => return Verdict::Failed(why),
        }
    }
    Verdict::Loaded(switches)
}

/// A few cases load, and crash Alloy a moment later.
async fn runs(program: &Path, contents: &str) -> bool {
    let mut collector = Collector::start(program).await;
    let has_loaded = collector.load(contents, None, "none").await.is_ok();
    tokio::time::sleep(Duration::from_millis(200)).await;
    has_loaded && !collector.alloy.process.has_exited()
}

/// The whole trial of a file, beside the file itself and its ports.
async fn try_as_new(program: &Path, contents: &str) -> Result<(), String> {
    let collector = Collector::start(program).await;
    let trial = rewrite::trial(None, contents, Some(MARK)).map_err(|error| error.message)?;
    collector.load(contents, None, "none").await?;
    collector.load(contents, Some(&trial), "trial-1").await
}

async fn roll_out(program: &Path, stable: &str, new: &str) -> Result<rewrite::Switch, String> {
    let collector = Collector::start(program).await;
    let trial = rewrite::trial(Some(stable), new, Some(MARK)).map_err(|error| error.message)?;
    let switch = rewrite::switch(stable, new, MARK);
    collector.load(stable, None, "none").await?;
    collector.load(stable, Some(&trial), "trial-1").await?;
    if let Some(both) = &switch.contents {
        collector.load(both, None, "trial-1").await?;
        collector.load(both, None, "canary-1").await?;
        collector.load(&(new.to_owned() + &rewrite::copies(both)), None, "canary-1").await?;
    }
    Ok(switch)
}

fn report(file: &Path, verdicts: &[(&String, Verdict)]) -> bool {
    let mut loaded = 0;
    let mut failed = 0;
    let mut switches = Vec::new();
    for (name, verdict) in verdicts {
        match verdict {
            Verdict::Skipped => eprintln!("{name} does not run by itself"),
            Verdict::Loaded(found) => {
                loaded += 1;
                switches.extend(found);
            }
            Verdict::Failed(why) => {
                failed += 1;
                println!("FAULT {name}: {why}");
            }
        }
    }
    for deferred in switches.iter().flat_map(|switch| &switch.deferred) {
        eprintln!("deferred: {deferred}");
    }
    let whole = switches.iter().filter(|switch| switch.deferred.is_empty()).count();
    row(
        &file.file_name().unwrap_or_default().to_string_lossy(),
        format!("{loaded} of the {} that run by themselves, of {}", loaded + failed, verdicts.len()),
        format!("{whole} of {} edits switched in full", switches.len()),
    );
    failed == 0
}

/// An Alloy that is given the simulator's text as a file, because a reload is quicker than a poll.
struct Collector {
    alloy: Alloy,
    http: reqwest::Client,
    _folder: tempfile::TempDir,
}

impl Collector {
    async fn start(program: &Path) -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let alloy = Alloy::start(program, folder.path(), "", &[]);
        let http = reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(60)).build().expect("a client");
        let ready = format!("{}/-/ready", alloy.url);
        until("Alloy", async || http.get(&ready).send().await.ok()?.error_for_status().ok()).await;
        Self { alloy, http, _folder: folder }
    }

    async fn load(&self, contents: &str, trial: Option<&str>, mark: &str) -> Result<(), String> {
        let mut stack = Stack::default();
        stack.register("a", &[("collector.os", "linux")]).remote_attributes.insert(MARK.into(), mark.into());
        stack.add_pipeline("case").contents = contents.into();
        if let Some(trial) = trial {
            stack.add_pipeline("case_trial").contents = trial.into();
        }
        fs::write(&self.alloy.file, stack.configuration("a")).expect("the folder is writable");
        let answer = self.http.post(format!("{}/-/reload", self.alloy.url)).send().await;
        let answer = answer.map_err(|error| format!("at {mark}: {error}"))?;
        match answer.status().is_success() {
            true => Ok(()),
            false => Err(format!("at {mark}: {}", answer.text().await.unwrap_or_default())),
        }
    }
}

/// A port, a socket and a folder of our own, for the cases to use in place of theirs.
struct Mocks {
    port: u16,
    folder: tempfile::TempDir,
}

impl Mocks {
    async fn start() -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let tcp = TcpListener::bind("127.0.0.1:0").await.expect("loopback is up");
        let unix = UnixListener::bind(folder.path().join("socket")).expect("the folder is writable");
        let port = tcp.local_addr().expect("it is bound").port();
        let empty = axum::Router::new().fallback(async || "[]");
        tokio::spawn(axum::serve(tcp, empty.clone()).into_future());
        tokio::spawn(axum::serve(unix, empty).into_future());
        Self { port, folder }
    }

    fn confine(&self, contents: &str) -> String {
        let folder = self.folder.path().display();
        let port = self.port;
        let replacements = [
            (r#""/((?:var|tmp|temp|etc|run|proc|sys|host|rootfs)\b)"#, format!("\"{folder}/$1")),
            (r#""unix://[^"]*""#, format!("\"unix://{folder}/socket\"")),
            (
                r#""((?:https?|tcp|grpc|mongodb|postgresql|sqlserver)://(?:[^"/@]*@)?)[^"/?]+"#,
                format!("\"${{1}}127.0.0.1:{port}"),
            ),
            (r#"(["(])[A-Za-z][\w.-]*:\d+([")])"#, format!("${{1}}127.0.0.1:{port}$2")),
            (r#""0\.0\.0\.0"#, "\"127.0.0.1".to_owned()),
        ];
        let mut confined = contents.to_owned();
        for (pattern, replacement) in replacements {
            confined = Regex::new(pattern).expect("it is valid").replace_all(&confined, replacement).into_owned();
        }
        confined
    }
}
