//! Fleet's URL, the credentials and their scopes.

use fleet_shared::{startup::metrics::Metrics, text::counted};
use serde_json::{Value, json};

use super::findings::Findings;
use crate::{
    commands::{controller::Controller, listing::patiently},
    flags::Flags,
    fleet::{Filter, Fleet, FleetError},
};

/// A stack, called in plain JSON, since the point is to see exactly what it says.
pub(super) struct Stack {
    fleet: Fleet,
    /// The name of the probes' pipeline and collector. Nothing else has it.
    pub(super) name: String,
}

impl Stack {
    pub(super) async fn call(&self, method: &str, request: Value) -> Result<Value, FleetError> {
        let service =
            if method.contains("Pipeline") { "pipeline.v1.PipelineService" } else { "collector.v1.CollectorService" };
        let procedure = format!("/{service}/{method}");
        patiently(&self.fleet, |turn| self.fleet.write(turn, &procedure, &request)).await
    }

    /// A pipeline that is off, and that no collector would match if it were on.
    pub(super) fn pipeline(&self) -> Value {
        json!({
            "name": self.name, "contents": "prometheus.exporter.self   \"probe\"   { }\n", "enabled": false,
            "matchers": [format!("{}=\"nobody\"", self.name)], "configType": "CONFIG_TYPE_ALLOY", "metadata": {"probe": {"kept": "yes"}},
        })
    }

    /// Asks whether Fleet would create this pipeline, and stores nothing.
    pub(super) async fn validate(&self, pipeline: Value) -> Result<Value, FleetError> {
        self.call("CreatePipeline", json!({"pipeline": pipeline, "validateOnly": true})).await
    }
}

/// Gives the stack if it can be read and written.
pub(super) async fn check(
    flags: &Flags,
    controller: Option<&Controller<'_>>,
    findings: &mut Findings,
) -> Option<Stack> {
    let fleet = Fleet::new(&flags.fleet, &Metrics::default()).map_err(|error| format!("{error:#}"));
    findings.check("credentials", fleet.clone().map(|_| "a base URL, a user name and a token are set".into()));
    let stack = Stack {
        fleet: fleet.ok()?.writing_while(|| true),
        name: format!("fleet_doctor_{:012x}", fastrand::u64(..1 << 48)),
    };

    if let Some(why) = controller.and_then(|controller| controller.other_stack(&stack.fleet)) {
        findings.note("stack", &why);
    }
    let listed = stack.call("ListPipelines", json!({})).await;
    let is_refusal = |error: &FleetError| matches!(error.code, "unauthenticated" | "permission_denied");
    let reached = match &listed {
        Err(error) if !is_refusal(error) => {
            Err(format!("{error}. The URL is on the API tab of Fleet Management; mind HTTPS_PROXY and --fleet-ca-file"))
        }
        _ => Ok("Fleet answers".into()),
    };
    let scope = |error: FleetError, scope: &str| match is_refusal(&error) {
        true => format!("{error}. The user name is the stack's number, and the token needs fleet-management:{scope}"),
        false => error.to_string(),
    };
    let read = listed
        .map(|list| format!("the stack has {}", counted(list["pipelines"].as_array().map_or(0, Vec::len), "pipeline")));
    if !findings.check("URL", reached) || !findings.check("read scope", read.map_err(|error| scope(error, "read"))) {
        return None;
    }
    match patiently(&stack.fleet, |turn| stack.fleet.list_health(turn, &Filter::Unhealthy, "")).await {
        Ok(_) => _ = findings.check("version 2", Ok("Fleet tells whether collectors load their configuration".into())),
        Err(error) if error.lacks_v2() => {
            findings.note(
                "version 2",
                "the stack does not serve it, so Delivered is Unknown and rollouts wait to be promoted by hand",
            );
        }
        Err(error) => _ = findings.check("version 2", Err(error.to_string())),
    }
    let written = stack.validate(stack.pipeline()).await.map(|_| "Fleet would take a pipeline; none was stored".into());
    findings.check("write scope", written.map_err(|error| scope(error, "write"))).then_some(stack)
}
