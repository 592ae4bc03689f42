//! Real PostgreSQL and MySQL servers, on loopback.

use std::{
    os::unix::{fs::chown, process::CommandExt},
    process::Command,
};

use sqlx::{AssertSqlSafe, Connection, MySqlConnection, PgConnection, Row};
use tempfile::TempDir;

use crate::{
    process::{Process, Signal, free_port, run},
    tools::tool,
    wait::until_ok,
};

/// The password of the user `cmdb`. It needs quoting in every form of DSN.
pub const PASSWORD: &str = "s3cret p@ss:w/rd";

/// A server with the database `cmdb`, which the user `cmdb` may write. Dropping it stops it.
#[derive(Debug)]
pub struct Database {
    /// Its port.
    pub port: u16,
    administrator: String,
    server: Process,
    _folder: TempDir,
}

/// PostgreSQL refuses to run as root, so root hands both servers to `nobody`.
fn command(program: &str, folder: &TempDir, arguments: &str) -> Command {
    let mut command = Command::new(tool(program));
    command.current_dir(folder).args(arguments.split_whitespace());
    if rustix::process::geteuid().is_root() {
        chown(folder, Some(65534), Some(65534)).expect("root can give the folder away");
        command.uid(65534).gid(65534);
    }
    command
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
        let mut database = Self {
            port,
            administrator: format!("postgres://postgres@127.0.0.1:{port}/postgres"),
            server,
            _folder: folder,
        };
        database.prepare(&format!("CREATE USER cmdb PASSWORD '{PASSWORD}'")).await;
        database.run("CREATE DATABASE cmdb OWNER cmdb").await;
        database.administrator = format!("postgres://postgres@127.0.0.1:{port}/cmdb");
        database.run("ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO cmdb").await;
        database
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
        let mut database =
            Self { port, administrator: format!("mysql://root@127.0.0.1:{port}"), server, _folder: folder };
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
