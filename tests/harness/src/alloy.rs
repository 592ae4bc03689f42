//! A real Alloy on loopback.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use fleet_simulator::{Report, Simulator};
use serde_json::json;

use crate::{
    process::{Process, free_port},
    wait::until,
};

/// It stops when it is dropped.
#[derive(Debug)]
pub struct Alloy {
    /// Its process.
    pub process: Process,
    /// The base URL of its own HTTP server.
    pub url: String,
    /// Its configuration file.
    pub file: PathBuf,
}

impl Alloy {
    /// Starts `program` on this configuration. It keeps all its files in `folder`, and has only these variables.
    pub fn start(program: &Path, folder: &Path, configuration: &str, variables: &[(&str, String)]) -> Self {
        let file = folder.join("config.alloy");
        fs::create_dir_all(folder).expect("the folder can be made");
        fs::write(&file, configuration).expect("the folder is writable");
        let address = format!("127.0.0.1:{}", free_port());
        let mut command = Command::new(program.canonicalize().expect("the Alloy program exists"));
        command.current_dir(folder).env_clear().envs(variables.iter().cloned());
        command.args(["run", "config.alloy", "--disable-reporting", "--storage.path=data"]);
        command.args(["--stability.level=experimental", "--feature.community-components.enabled"]);
        command.arg(format!("--server.http.listen-addr={address}"));
        let process = Process::start(&mut command, &folder.join("alloy.log"));
        Self { process, url: format!("http://{address}"), file }
    }
}

/// The local configuration of a collector that has one attribute, and polls the simulator as often as Alloy can.
pub fn remotecfg(fleet: &Simulator, id: &str, (key, value): (&str, &str)) -> String {
    let settings = fleet.stack().settings.clone();
    let [url, id, username, password, key, value] =
        [&*fleet.url(), id, &settings.username, &settings.password, key, value].map(|text| json!(text));
    format!(
        "remotecfg {{
            url            = {url}
            id             = {id}
            poll_frequency = \"10s\"
            attributes     = {{ {key} = {value} }}
            basic_auth {{
                username = {username}
                password = {password}
            }}
        }}"
    )
}

/// Waits until a collector has said that it has loaded its configuration.
pub async fn until_applied(fleet: &Simulator, id: &str) {
    until(id, async || (fleet.stack().agents.get(id)?.report == Some(Report::Applied)).then_some(())).await;
}
