//! Finds the programs that tests run, and fetches or builds those that are missing.

use std::{
    env,
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
    sync::OnceLock,
};

/// Programs that are installed together: a folder's name, conda-forge packages, and the programs.
const SETS: [(&str, &[&str], &[&str]); 3] = [
    (
        "cluster-1.34",
        &["kubernetes-server 1.34.*", "kubernetes-client 1.34.*", "etcd", "kubernetes-helm 4.*"],
        &["etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "helm"],
    ),
    ("databases", &["postgresql", "mysql-server"], &["initdb", "postgres", "mysqld"]),
    (
        "operations",
        &["prometheus", "helm-docs 1.14.*", "lua", "cue 0.16.*", "actionlint"],
        &["prometheus", "helm-docs", "lua", "cue", "actionlint"],
    ),
];

/// The root of the checkout.
pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("the harness is two folders down")
}

fn cache() -> PathBuf {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    // As root, the databases run as another user, who cannot read root's home.
    let system = rustix::process::geteuid().is_root().then(|| "/var/cache".into());
    let base = || {
        system.or(variable("XDG_CACHE_HOME")).or(variable("HOME").map(|home| home.join(".cache"))).expect("HOME is set")
    };
    variable("FLEET_TEST_CACHE").unwrap_or_else(|| base().join("fleet-management-operator"))
}

/// A nested Cargo. The outer one's variables would look like changes to build scripts, and force rebuilds.
fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    let is_outer = |name: &str| {
        ["CARGO_PKG_", "CARGO_MANIFEST_", "CARGO_BIN_", "CARGO_CRATE_", "OUT_DIR"]
            .iter()
            .any(|start| name.starts_with(start))
    };
    for (name, _) in env::vars_os().filter(|(name, _)| is_outer(&name.to_string_lossy())) {
        cargo.env_remove(name);
    }
    cargo.current_dir(workspace());
    cargo
}

/// The path of a program: from the folder `FLEET_TEST_TOOLS` if that is set, else from the cache.
pub fn tool(program: &str) -> PathBuf {
    if let Some(folder) = env::var_os("FLEET_TEST_TOOLS") {
        let path = Path::new(&folder).join(program);
        assert!(path.exists(), "FLEET_TEST_TOOLS has no {program}");
        return path;
    }
    let (name, packages, _) =
        SETS.iter().find(|(.., programs)| programs.contains(&program)).expect("the program is listed");
    let (prefix, downloads) = (cache().join(name), cache().join("downloads"));
    // The record names the packages, so that a cache from before one was added is filled up.
    let (record, wanted) = (prefix.join("installed"), packages.join("\n"));
    let is_missing = || !fs::read_to_string(&record).is_ok_and(|installed| installed == wanted);
    if is_missing() {
        fs::create_dir_all(&prefix).expect("the tool cache can be created; FLEET_TEST_CACHE moves it");
        let lock = File::create(cache().join("lock")).expect("the tool cache is writable");
        lock.lock().expect("the tool cache can be locked");
        if is_missing() {
            eprintln!(
                "Fetching {} from conda-forge into {}. This happens once.",
                packages.join(", "),
                prefix.display()
            );
            let mut fetch = cargo();
            fetch.args([
                "run",
                "--locked",
                "--manifest-path",
                "tests/toolbox/Cargo.toml",
                "--target-dir",
                "target/toolbox",
                "--",
            ]);
            assert!(
                fetch.args([&prefix, &downloads]).args(*packages).status().expect("cargo runs").success(),
                "cannot fetch {name}"
            );
            fs::write(&record, &wanted).expect("the tool cache is writable");
        }
    }
    prefix.join("bin").join(program)
}

/// One of our binaries, built in the profile that the harness was built in. `FLEET_TEST_BINARIES`
/// can name a folder that holds both instead.
pub fn binary(name: &str) -> PathBuf {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    let build = || {
        let mut build = cargo();
        build.args([
            "build",
            "--quiet",
            "--bin",
            "fleet-webhook",
            "--bin",
            "fleet-controller",
            "--message-format",
            "json-render-diagnostics",
        ]);
        build.args((!cfg!(debug_assertions)).then_some("--release")).stderr(std::process::Stdio::inherit());
        let output = build.output().expect("cargo runs");
        assert!(output.status.success(), "cannot build the binaries");
        let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<serde_json::Value>();
        let mut built = messages
            .flatten()
            .filter_map(|message| Some(Path::new(message["executable"].as_str()?).parent()?.to_owned()));
        built.next().expect("cargo names what it built")
    };
    FOLDER.get_or_init(|| env::var_os("FLEET_TEST_BINARIES").map_or_else(build, PathBuf::from)).join(name)
}
