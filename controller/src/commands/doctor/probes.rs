//! Tries out what Fleet does not document. A probe fails only where the controller depends on the answer.

use std::time::Duration;

use fleet_shared::startup;
use serde_json::{Value, json};

use super::{findings::Findings, stack::Stack};
use crate::fleet::{Fault, FleetError, snapshot::LAG};

type Probed = Result<(), FleetError>;

/// Removes what it made, also after a failure or Ctrl-C.
pub(super) async fn run(stack: &Stack, findings: &mut Findings) {
    let interrupted = startup::shutdown_signal().unwrap_or_default();
    let probes = async {
        requests(stack, findings).await?;
        pipeline(stack, findings).await?;
        collector(stack, findings).await
    };
    if let Err(why) = interrupted
        .run_until_cancelled(probes)
        .await
        .map_or(Err("interrupted".into()), |ended| ended.map_err(|error| error.to_string()))
    {
        findings.check("probes", Err(why));
    }
    let removed =
        remove(stack).await.map_err(|error| format!("{error}. Delete what is named {} in Fleet by hand", stack.name));
    findings.check("clean-up", removed.map(|()| "the probes' pipeline and collector are gone".into()));
}

/// Whether Fleet took a request. Only a refusal of the request itself is an answer.
fn taken(answer: Result<Value, FleetError>) -> Result<bool, FleetError> {
    match answer {
        Err(error) if matches!(error.fault, Fault::Barred | Fault::RateLimited | Fault::Unknown) => Err(error),
        answer => Ok(answer.is_ok()),
    }
}

fn either(is_so: bool, yes: &'static str, no: &'static str) -> &'static str {
    if is_so { yes } else { no }
}

async fn requests(stack: &Stack, findings: &mut Findings) -> Probed {
    for (what, field, value) in [
        ("an unknown field", "fleetDoctor", "probe".to_owned()),
        ("a pipeline name with a hyphen", "name", stack.name.replace('_', "-")),
        ("a block that a module may not hold", "contents", "logging { }\n".into()),
    ] {
        let mut pipeline = stack.pipeline();
        pipeline[field] = value.into();
        findings.note(what, either(taken(stack.validate(pipeline).await)?, "accepted", "refused"));
    }
    Ok(())
}

/// The ID of the probes' pipeline, if a list shows it. A rename only adds to its name.
async fn listed(stack: &Stack) -> Result<Option<Value>, FleetError> {
    let list = stack.call("ListPipelines", json!({})).await?;
    let is_ours = |found: &&Value| found["name"].as_str().is_some_and(|name| name.starts_with(&stack.name));
    Ok(list["pipelines"].as_array().into_iter().flatten().find(is_ours).map(|found| found["id"].clone()))
}

async fn pipeline(stack: &Stack, findings: &mut Findings) -> Probed {
    let mut sent = stack.pipeline();
    sent["id"] = stack.call("CreatePipeline", json!({"pipeline": sent})).await?["id"].take();
    let at_once = listed(stack).await?.is_some();
    tokio::time::sleep(if at_once { Duration::ZERO } else { LAG }).await;
    let lag = match at_once || listed(stack).await?.is_some() {
        true => {
            Ok(either(at_once, "a list shows a write at once", "a list lags, by less than the controller allows for")
                .into())
        }
        false => Err(format!(
            "a list does not show a write after {LAG:?}, so a crash could leave a pipeline or an attribute behind"
        )),
    };
    findings.check("lists", lag);

    let read = async || stack.call("GetPipeline", json!({"id": sent["id"]})).await;
    let stored = read().await?;
    let kept = (stored["metadata"] == sent["metadata"]).then(|| "kept".into());
    findings.check(
        "a pipeline's metadata",
        kept.ok_or("lost, so owners cannot be stamped; do not share this stack between clusters".into()),
    );
    findings.note("contents", either(stored["contents"] == sent["contents"], "stored as sent", "reformatted"));
    stack.call("UpdatePipeline", json!({"pipeline": sent})).await?;
    findings.note(
        "an identical update",
        either(read().await?["updatedAt"] == stored["updatedAt"], "changes nothing", "moves updatedAt"),
    );
    let mut renamed = sent.clone();
    renamed["name"] = format!("{}_renamed", stack.name).into();
    let works = taken(stack.call("UpdatePipeline", json!({"pipeline": renamed})).await)?
        && read().await?["name"] == renamed["name"];
    findings.note("a rename by update", either(works, "works", "does not work"));
    Ok(())
}

async fn collector(stack: &Stack, findings: &mut Findings) -> Probed {
    let id = &stack.name;
    stack.call("CreateCollector", json!({"collector": {"id": id, "enabled": false}})).await?;
    // What became of one operation, by whether the key then has the value.
    let outcome = async |ids: &[&str], op: &str, path: &str, key: &str, value: Option<&str>| {
        let mut operation = json!({"op": op, "path": path});
        value.into_iter().for_each(|value| operation["value"] = value.into());
        if !taken(stack.call("BulkUpdateCollectors", json!({"ids": ids, "ops": [operation]})).await)? {
            return Ok("refused");
        }
        let found = stack.call("GetCollector", json!({"id": id})).await?;
        Ok::<_, FleetError>(either(
            value.is_some() && found["remoteAttributes"][key].as_str() == value,
            "works",
            "does nothing",
        ))
    };
    let plain = outcome(&[id], "ADD", "remoteAttributes.probe", "probe", Some("1")).await?;
    let needed = (plain == "works").then(|| plain.into());
    findings.check(
        "the path remoteAttributes.KEY",
        needed.ok_or(format!("{plain}, so attributes cannot be written; keep the Collector controller off")),
    );

    let absent = format!("{id}_absent");
    for (what, ids, op, path, key, value) in [
        ("a key with a dot and a slash", &[&**id][..], "ADD", "remoteAttributes.a.b/c", "a.b/c", Some("1")),
        ("the path /remote_attributes/KEY", &[id], "ADD", "/remote_attributes/pointer", "pointer", Some("1")),
        ("ADD of a key that exists", &[id], "ADD", "remoteAttributes.probe", "probe", Some("2")),
        ("REPLACE of a key that does not", &[id], "REPLACE", "remoteAttributes.new", "new", Some("1")),
        ("REMOVE of a key that does not", &[id], "REMOVE", "remoteAttributes.none", "none", None),
        ("an empty value", &[id], "ADD", "remoteAttributes.empty", "empty", Some("")),
        ("a batch with an unknown ID", &[id, &absent], "ADD", "remoteAttributes.batch", "batch", Some("1")),
    ] {
        findings.note(what, outcome(ids, op, path, key, value).await?);
    }
    Ok(())
}

/// A creation whose answer was lost has to be found too, so the pipeline is looked up by its name.
async fn remove(stack: &Stack) -> Probed {
    let gone = |answer: Result<Value, FleetError>| {
        answer.map(drop).or_else(|error| if error.fault == Fault::NotFound { Ok(()) } else { Err(error) })
    };
    let collector = gone(stack.call("DeleteCollector", json!({"id": stack.name})).await);
    tokio::time::sleep(LAG).await;
    if let Some(id) = listed(stack).await? {
        gone(stack.call("DeletePipeline", json!({"id": id})).await)?;
    }
    collector
}
