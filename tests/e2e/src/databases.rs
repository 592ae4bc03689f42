//! DSNs as other drivers take them, against a real PostgreSQL.

use std::sync::{Arc, Mutex};

use fleet_harness::{
    certificates::Authority,
    databases::{Database, PASSWORD},
    process::free_port,
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use crate::prelude::*;

/// What PgBouncer takes in a startup message with its default settings.
const POOLER_TAKES: [&str; 7] =
    ["user", "database", "client_encoding", "DateStyle", "TimeZone", "standard_conforming_strings", "application_name"];

const TABLES: &str = "CREATE TABLE hosts AS SELECT 'a' AS id, 'stale' AS rack;
    CREATE SCHEMA inventory; CREATE TABLE inventory.hosts AS SELECT 'a' AS id, 'right' AS rack;
    GRANT USAGE ON SCHEMA inventory TO cmdb";

async fn start() -> (World, Database) {
    let (world, database) = (Setup::quick().with_attributes().start().await, Database::postgres().await);
    database.run(TABLES).await;
    hosts(&world, &["a"]).await;
    world.api.until_ready(&collector("a")).await;
    (world, database)
}

/// Runs one sync with this Secret, and gives it once it has an outcome. The login is added to the DSN.
async fn fetch(world: &World, dsn: &str, authority: &str) -> Value {
    let name = format!("s{}", fastrand::u64(..));
    let dsn = format!("user=cmdb password='{PASSWORD}' dbname=cmdb {dsn}");
    world.api.apply(secret(&name, json!({"dsn": dsn, "ca.crt": authority}))).await;
    let source = sql("postgres", "SELECT * FROM hosts").with("secretRef.name", name.as_str());
    let applied = world.api.apply(sync(&name, source)).await;
    let has_outcome =
        |found: &Value| !["", "Applying"].contains(&condition(found, "Ready")["reason"].as_str().unwrap_or_default());
    let found = world.api.until(&applied, has_outcome).await;
    world.api.delete(&applied).await;
    found
}

fn rack(sync: &Value) -> &str {
    sync["status"]["ownedKeys"][0]["attributes"]["rack"].as_str().unwrap_or(message(sync))
}

/// Stands between the controller and the database, and keeps what the controller sends.
/// As a `pooler`, it hangs up on a startup message that PgBouncer would refuse.
async fn relay(database: u16, pooler: bool) -> (u16, Arc<Mutex<Vec<u8>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (port, sent) = (listener.local_addr().unwrap().port(), Arc::new(Mutex::new(Vec::new())));
    let kept = Arc::clone(&sent);
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let (mut from_client, mut to_client) = client.into_split();
            let (mut from_server, mut to_server) =
                TcpStream::connect(("127.0.0.1", database)).await.unwrap().into_split();
            tokio::spawn(async move { tokio::io::copy(&mut from_server, &mut to_client).await });
            let (mut buffer, mut is_startup) = ([0; 8192], pooler);
            while let Ok(length @ 1..) = from_client.read(&mut buffer).await {
                let text = String::from_utf8_lossy(buffer.get(8..length).unwrap_or_default());
                let mut names = text.split('\0').step_by(2).filter(|name| !name.is_empty());
                if is_startup && !names.all(|name| POOLER_TAKES.contains(&name)) {
                    break;
                }
                is_startup = false;
                kept.lock().unwrap().extend(&buffer[..length]);
                drop(to_server.write_all(&buffer[..length]).await);
            }
        }
    });
    (port, sent)
}

fn has(bytes: &Mutex<Vec<u8>>, part: &str) -> bool {
    String::from_utf8_lossy(&bytes.lock().unwrap()).contains(part)
}

#[tokio::test]
async fn options_poolers_and_several_hosts_work_and_no_parameter_is_dropped() {
    let (world, database) = start().await;
    let (port, closed) = (database.port, free_port());
    let (pooler, sent) = relay(port, true).await;
    let mut wrong = Vec::new();
    for (dsn, expected) in [
        (format!("host=127.0.0.1 port={port} options='-c search_path=inventory'"), "right"),
        (format!("host=127.0.0.1 port={pooler} sslmode=disable search_path=inventory"), "right"),
        (format!("host=127.0.0.1,127.0.0.1 port={closed},{port} target_session_attrs=read-write"), "stale"),
        (format!("host=127.0.0.1 port={port} target_session_attrs=prefer-standby"), "stale"),
        (format!("host=127.0.0.1 port={port} target_session_attrs=standby"), "no server is of the kind"),
        (format!("host=127.0.0.1 port={port} serach_path=inventory"), "refused a parameter of the dsn"),
    ] {
        let found = fetch(&world, &dsn, "").await;
        wrong.extend((!rack(&found).contains(expected)).then(|| format!("{dsn}: {}", rack(&found))));
    }
    assert_eq!(wrong, [""; 0]);
    assert!(!has(&sent, "sqlx_s_"), "a named statement would stay on the pooler's session");
}

#[tokio::test]
async fn tls_has_the_hosts_name_and_its_authority_and_clear_text_shows_in_status() {
    let (world, database) = start().await;
    let (port, sent) = relay(database.port, false).await;
    // The name does not resolve, so only the address that the guard has passed can be dialled.
    let server = format!("host=db.invalid hostaddr=127.0.0.1 port={port}");
    let (ours, another) = (world.cluster.authority.pem(), Authority::default().pem());

    let clear = fetch(&world, &server, "").await;
    assert_eq!((rack(&clear), &clear["status"]["clearText"]), ("stale", &json!(true)));
    assert_has(message(&clear), "in clear text");

    database.offer_tls(&world.cluster.authority.issue(&["db.invalid"])).await;
    let secure = fetch(&world, &server, "").await;
    assert_eq!((rack(&secure), &secure["status"]["clearText"]), ("stale", &Value::Null));
    assert!(has(&sent, "db.invalid"), "the handshake names the host");
    for (mode, authority, expected) in [
        ("verify-full", &ours, "stale"),
        ("require", &ours, "stale"),
        ("require", &another, "TLS with the database failed"),
    ] {
        assert_has(rack(&fetch(&world, &format!("{server} sslmode={mode}"), authority).await), expected);
    }
}
