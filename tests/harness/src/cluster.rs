//! A real etcd and a real kube-apiserver, on loopback.

use std::{fs, path::PathBuf, process::Command};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    api::Api,
    certificates::Authority,
    process::{self, Process, Ran, Signal, free_port},
    tools::{tool, workspace},
    wait::until,
};

/// Each user's token is its name.
const USERS: &str = "admin,admin,1,system:masters\nalice,alice,2,team-a\nbob,bob,3,team-b\n\
    manager,system:kube-controller-manager,4,system:masters\n";

const ETCD_LOG: &str = "etcd.log";
const SERVER_LOG: &str = "kube-apiserver.log";

/// A control plane with no nodes. Dropping it stops it and removes its files.
#[derive(Debug)]
pub struct Cluster {
    /// The API, as an administrator.
    pub api: Api,
    /// Signs every certificate of this cluster.
    pub authority: Authority,
    /// The API server's process.
    pub server: Process,
    /// A folder of other builds of our binaries, for pods to run instead of this checkout's.
    pub binaries: Option<PathBuf>,
    serve: Command,
    etcd: Process,
    run_etcd: Command,
    others: Vec<Process>,
    folder: TempDir,
}

impl Cluster {
    /// Starts an empty cluster. Its etcd waits for the disk, as a real one does, only if it is `durable`.
    pub async fn start(durable: bool) -> Self {
        let (etcd, apiserver) = (tool("etcd"), tool("kube-apiserver"));
        let (folder, authority) =
            (TempDir::with_prefix("fleet-cluster-").expect("a temporary folder"), Authority::default());
        let (serving, accounts) = (authority.issue(&[]), authority.issue(&[]));
        let writes = json!({"level": "Metadata", "verbs": ["create", "update", "patch", "delete"], "userGroups": ["system:serviceaccounts", "team-a"]});
        let leases = json!({"level": "None", "resources": [{"group": "coordination.k8s.io"}]});
        let audit = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": [leases, writes]});
        let files = [
            ("ca.crt", authority.pem()),
            ("tls.crt", serving.certificate),
            ("tls.key", serving.key),
            ("accounts.crt", accounts.certificate),
            ("accounts.key", accounts.key),
            ("users.csv", USERS.into()),
            ("audit.json", audit.to_string()),
        ];
        files
            .iter()
            .for_each(|(name, text)| fs::write(folder.path().join(name), text).expect("the folder is writable"));

        let [store, peer, port] = [(); 3].map(|()| free_port());
        let command = |program: PathBuf, arguments: String| {
            let mut command = Command::new(program);
            command.current_dir(&folder).args(arguments.split_whitespace());
            command
        };
        let hasty = !durable;
        let mut run_etcd = command(
            etcd,
            format!(
                "--data-dir=etcd --unsafe-no-fsync={hasty} --heartbeat-interval=50 --election-timeout=250 --listen-peer-urls=http://127.0.0.1:{peer}
                 --listen-client-urls=http://127.0.0.1:{store} --advertise-client-urls=http://127.0.0.1:{store}"
            ),
        );
        let mut serve = command(
            apiserver,
            format!(
                "--etcd-servers=http://127.0.0.1:{store} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port}
                 --tls-cert-file=tls.crt --tls-private-key-file=tls.key --token-auth-file=users.csv --authorization-mode=RBAC
                 --service-account-issuer=https://kubernetes.default.svc --service-account-key-file=accounts.crt
                 --service-account-signing-key-file=accounts.key --service-cluster-ip-range=10.0.0.0/24
                 --endpoint-reconciler-type=none --allow-privileged --audit-policy-file=audit.json --audit-log-path=audit.log --audit-log-maxsize=2000"
            ),
        );
        let api = Api::new(authority.client().build().expect("a client"), format!("https://127.0.0.1:{port}"));
        let etcd = Process::start(&mut run_etcd, &folder.path().join(ETCD_LOG));
        let server = Process::start(&mut serve, &folder.path().join(SERVER_LOG));
        let mut cluster =
            Self { api, authority, server, binaries: None, serve, etcd, run_etcd, others: Vec::new(), folder };
        cluster.until_serving().await;
        cluster
    }

    async fn until_serving(&mut self) {
        for path in ["/readyz", "/api/v1/namespaces/default", "/api/v1/namespaces/kube-system"] {
            until("the API server", async || {
                self.server.assert_running();
                self.api.fetch(path).await.ok()
            })
            .await;
        }
    }

    /// Kills the API server, and starts it again on the same data.
    pub async fn restart_server(&mut self) {
        self.server.stop(Signal::KILL);
        self.server = Process::start(&mut self.serve, &self.folder.path().join(SERVER_LOG));
        self.until_serving().await;
    }

    /// Stops the control plane, copies etcd's data from the folder `from` to `to`, and starts it again.
    /// The live data is in `etcd`, so this makes a backup or restores one.
    pub async fn copy_etcd(&mut self, from: &str, to: &str) {
        self.server.stop(Signal::KILL);
        self.etcd.stop(Signal::TERM);
        drop(fs::remove_dir_all(self.path(to)));
        let mut copy = Command::new("cp");
        copy.arg("-a").args([self.path(from), self.path(to)]);
        process::run(copy, "").await.ok();
        self.etcd = Process::start(&mut self.run_etcd, &self.folder.path().join(ETCD_LOG));
        self.restart_server().await;
    }

    /// A path in this cluster's temporary folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes the kubeconfig `name`, for the user with this token.
    pub fn kubeconfig(&self, name: &str, token: &str) -> PathBuf {
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": {"server": self.api.url, "certificate-authority": self.path("ca.crt")}}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        });
        let path = self.path(&format!("{name}.kubeconfig"));
        if !path.exists() {
            fs::write(&path, config.to_string()).expect("the folder is writable");
        }
        path
    }

    /// A command that reaches this cluster as an administrator, from the root of the checkout.
    pub fn command(&self, program: PathBuf) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(workspace())
            .env("KUBECONFIG", self.kubeconfig("admin", "admin"))
            .env("KUBECACHEDIR", self.path("kubectl"));
        command
    }

    /// Runs kubectl. The arguments are split at spaces.
    pub async fn kubectl(&self, arguments: &str, input: &str) -> Ran {
        let mut command = self.command(tool("kubectl"));
        command.args(arguments.split_whitespace());
        process::run(command, input).await
    }

    /// Runs Helm. The arguments are split at spaces.
    pub async fn helm(&self, arguments: &str, input: &str) -> Ran {
        let mut command = self.command(tool("helm"));
        command.args(arguments.split_whitespace());
        process::run(command, input).await
    }

    /// Starts some of Kubernetes' own controllers, such as `namespace`, which empties a deleted namespace.
    pub fn start_controllers(&mut self, names: &str) {
        let mut command = Command::new(tool("kube-controller-manager"));
        command
            .args(["--controllers", names, "--kube-api-qps=500", "--kube-api-burst=500"])
            .args(["--leader-elect=false", "--secure-port=0", "--kubeconfig"])
            .arg(self.kubeconfig("manager", "manager"));
        self.others.push(Process::start(&mut command, &self.path("kube-controller-manager.log")));
    }

    /// The audit log's entries for writes by service accounts and by alice.
    pub fn audit(&self) -> Vec<Value> {
        let log = fs::read_to_string(self.path("audit.log")).unwrap_or_default();
        log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    /// Grows with each entry of the audit log, and is cheap to ask for.
    pub fn audit_bytes(&self) -> u64 {
        fs::metadata(self.path("audit.log")).map_or(0, |file| file.len())
    }

    /// Every write that a service account has tried, the Lease's aside, as `verb path`.
    pub fn operator_writes(&self) -> Vec<String> {
        let counts = |entry: &Value| entry["user"]["username"] != "alice";
        self.audit()
            .into_iter()
            .filter(counts)
            .map(|entry| format!("{} {}", entry["verb"], entry["requestURI"]))
            .collect()
    }
}
