//! Real PostgreSQL and MySQL servers, on loopback.

use std::{
    fs::Permissions,
    os::unix::{
        fs::{PermissionsExt, chown},
        process::CommandExt,
    },
    path::Path,
    process::Command,
};

use sqlx::{AssertSqlSafe, Connection, MySqlConnection, PgConnection, Row};
use tempfile::TempDir;

use crate::{
    certificates::Pair,
    process::{Process, Signal, free_port, run},
    tools::tool,
    wait::{until, until_ok},
};

/// The password of the user `cmdb`. It needs quoting in every form of DSN.
pub const PASSWORD: &str = "s3cret p@ss:w/rd";

const NOBODY: u32 = 65534;

/// A server with the database `cmdb`, which the user `cmdb` may write. Dropping it stops it.
#[derive(Debug)]
pub struct Database {
    /// Its port.
    pub port: u16,
    administrator: String,
    server: Process,
    folder: TempDir,
}

/// PostgreSQL refuses to run as root, so root hands both servers to `nobody`.
fn command(program: &str, folder: &TempDir, arguments: &str) -> Command {
    let mut command = Command::new(tool(program));
    command.current_dir(folder).args(arguments.split_whitespace());
    if give_away(folder.path()) {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

/// Gives a file to `nobody` if this is root, and says whether it is.
fn give_away(path: &Path) -> bool {
    let is_root = rustix::process::geteuid().is_root();
    if is_root {
        chown(path, Some(NOBODY), Some(NOBODY)).expect("root can give files away");
    }
    is_root
}

impl Database {
    /// Starts PostgreSQL.
    pub async fn postgres() -> Self {
        let (folder, port) = (TempDir::with_prefix("fleet-postgres-").expect("a temporary folder"), free_port());
        run(command("initdb", &folder, "-D data -U postgres -E UTF8 --no-locale --no-sync"), "").await.ok();
        std::fs::write(
            folder.path().join("data/pg_hba.conf"),
            "host all postgres all trust\nhost all all all scram-sha-256\n",
        )
        .expect("the file is writable");
        let mut start =
            command("postgres", &folder, &format!("-D data -h 127.0.0.1 -p {port} -F -c unix_socket_directories="));
        let server = Process::start(&mut start, &folder.path().join("log"));
        let mut database =
            Self { port, administrator: format!("postgres://postgres@127.0.0.1:{port}/postgres"), server, folder };
        database.prepare(&format!("CREATE USER cmdb PASSWORD '{PASSWORD}'")).await;
        database.run("CREATE DATABASE cmdb OWNER cmdb").await;
        database.administrator = format!("postgres://postgres@127.0.0.1:{port}/cmdb");
        database.run("ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO cmdb").await;
        database
    }

    /// Has PostgreSQL offer TLS, with this certificate.
    pub async fn offer_tls(&self, pair: &Pair) {
        for (name, pem) in [("data/server.crt", &pair.certificate), ("data/server.key", &pair.key)] {
            let path = self.folder.path().join(name);
            std::fs::write(&path, pem).expect("the folder is writable");
            std::fs::set_permissions(&path, Permissions::from_mode(0o600)).expect("the file is ours");
            give_away(&path);
        }
        self.run("ALTER SYSTEM SET ssl = on").await;
        self.run("SELECT pg_reload_conf()").await;
        until("TLS", async || self.run("SHOW ssl").await.filter(|state| state == "on")).await;
    }

    /// Starts MySQL.
    pub async fn mysql() -> Self {
        let (folder, port) = (TempDir::with_prefix("fleet-mysql-").expect("a temporary folder"), free_port());
        let common = format!("--no-defaults --datadir={}/data --innodb-redo-log-capacity=8M", folder.path().display());
        run(command("mysqld", &folder, &format!("{common} --initialize-insecure")), "").await.ok();
        let mut start = command(
            "mysqld",
            &folder,
            &format!("{common} --bind-address=127.0.0.1 --port={port} --socket=socket --mysqlx=0 --skip-log-bin"),
        );
        let server = Process::start(&mut start, &folder.path().join("log"));
        let mut database = Self { port, administrator: format!("mysql://root@127.0.0.1:{port}"), server, folder };
        database
            .prepare(&format!(
                "CREATE DATABASE cmdb; CREATE USER cmdb IDENTIFIED BY '{PASSWORD}'; GRANT ALL ON cmdb.* TO cmdb"
            ))
            .await;
        database.administrator += "/cmdb";
        database
    }

    async fn prepare(&mut self, statements: &str) {
        until_ok("the database", async || {
            self.server.assert_running();
            self.try_run(statements).await
        })
        .await;
    }

    async fn try_run(&self, statements: &str) -> sqlx::Result<Option<String>> {
        let statements = sqlx::raw_sql(AssertSqlSafe(statements));
        if self.administrator.starts_with("mysql") {
            statements
                .fetch_all(&mut MySqlConnection::connect(&self.administrator).await?)
                .await?
                .first()
                .map(|row| row.try_get_unchecked(0))
                .transpose()
        } else {
            statements
                .fetch_all(&mut PgConnection::connect(&self.administrator).await?)
                .await?
                .first()
                .map(|row| row.try_get_unchecked(0))
                .transpose()
        }
    }

    /// Runs statements as the administrator, and gives the first value of the result.
    pub async fn run(&self, statements: &str) -> Option<String> {
        self.try_run(statements).await.expect("the statements run")
    }
}

impl Drop for Database {
    /// Killed outright, PostgreSQL would leave its workers and its shared memory behind.
    fn drop(&mut self) {
        if self.administrator.starts_with("postgres") {
            self.server.stop(Signal::QUIT);
        }
    }
}
