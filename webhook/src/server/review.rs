//! AdmissionReview on the wire.

use base64::{Engine, prelude::BASE64_STANDARD};
use fleet_shared::{
    budget,
    resources::Kind,
    text::{clip, counted},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    admission::{Operation, Request, User},
    findings::{Finding, Severity},
    json::Object,
};

/// The most findings of one severity in an answer.
const MAX_SHOWN: usize = 30;

#[derive(Deserialize)]
pub(super) struct Review<T> {
    pub(super) request: T,
}

/// A request whose objects are not parsed yet.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Incoming {
    pub(super) uid: String,
    pub(super) operation: Operation,
    kind: Option<GroupKind>,
    namespace: Option<String>,
    sub_resource: Option<String>,
    #[serde(default)]
    user_info: Object,
    dry_run: Option<bool>,
    object: Option<Object>,
    old_object: Option<Object>,
}

#[derive(Deserialize)]
struct GroupKind {
    kind: String,
}

impl Incoming {
    /// Reads a body, or gives the refusal for it.
    pub(super) fn read(body: &[u8]) -> Result<Self, Box<Answer>> {
        #[derive(Deserialize)]
        struct OnlyUid {
            uid: String,
        }
        serde_json::from_slice::<Review<Self>>(body).map(|review| review.request).map_err(|error| {
            // Without the UID, the API server would drop the message.
            let uid =
                serde_json::from_slice::<Review<OnlyUid>>(body).map(|review| review.request.uid).unwrap_or_default();
            let what = match budget::check() {
                Err(overrun) => format!("over the review's {overrun}"),
                Ok(()) if error.to_string().starts_with("recursion") => "nested too deeply".into(),
                Ok(()) => "not an AdmissionReview".into(),
            };
            let why = format!("the body is {what} (line {}, column {})", error.line(), error.column());
            Box::new(Answer::refusal(uid, 400, why))
        })
    }

    /// Whether this is about something other than an object's own content.
    pub(super) fn is_beside_the_point(&self) -> bool {
        self.operation == Operation::Connect || self.sub_resource.as_ref().is_some_and(|name| !name.is_empty())
    }

    pub(super) fn into_request(self, kind: Kind) -> Result<Request, String> {
        if let Some(other) = self.kind.filter(|sent| sent.kind != kind.name()) {
            return Err(format!("this path judges {kind}, not {}", clip(&other.kind, 60)));
        }
        let parse = |name: &str, sent: Option<Object>, needed: bool| match sent {
            Some(Object(object)) => Ok(object),
            None if needed => Err(format!("the review's {name} is missing")),
            None => Ok(Value::Null),
        };
        Ok(Request {
            kind,
            operation: self.operation,
            namespace: self.namespace.unwrap_or_default(),
            user: Option::<User>::deserialize(self.user_info.0)
                .map_err(|_| "the review's userInfo is not valid")?
                .unwrap_or_default(),
            dry_run: self.dry_run.unwrap_or_default(),
            object: parse("object", self.object, self.operation != Operation::Delete)?,
            old_object: parse("oldObject", self.old_object, self.operation != Operation::Create)?,
        })
    }
}

/// The `response` of a review.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Answer {
    pub(super) uid: String,
    pub(super) allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    audit_annotations: Option<Value>,
    #[serde(flatten)]
    patch: Option<Value>,
}

impl Answer {
    pub(super) fn refusal(uid: String, code: u16, message: String) -> Self {
        let status = Some(json!({"status": "Failure", "code": code, "message": message}));
        Self { uid: clip(&uid, 200).into(), allowed: false, status, ..Self::default() }
    }

    pub(super) fn patched(uid: String, patch: &[Value], warnings: Vec<String>) -> Self {
        let encoded = || json!({"patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(json!(patch).to_string())});
        Self { uid, allowed: true, warnings, patch: (!patch.is_empty()).then(encoded), ..Self::default() }
    }

    pub(super) fn verdict(uid: String, findings: &[Finding]) -> Self {
        let lines = |severity| {
            let mut all = findings.iter().filter(|finding| finding.severity == severity);
            let mut lines: Vec<_> = all.by_ref().take(MAX_SHOWN).map(ToString::to_string).collect();
            lines.extend(Some(all.count()).filter(|more| *more > 0).map(|more| format!("and {more} more")));
            lines
        };
        let answer = match lines(Severity::Error).as_slice() {
            [] => Self { uid, allowed: true, ..Self::default() },
            [only] => Self::refusal(uid, 403, only.clone()),
            several => {
                let count = findings.iter().filter(|finding| finding.severity == Severity::Error).count();
                Self::refusal(uid, 403, format!("{}:\n{}", counted(count, "error"), several.join("\n")))
            }
        };
        let audited = Some(lines(Severity::Audit)).filter(|lines| !lines.is_empty());
        Self {
            warnings: lines(Severity::Warning),
            audit_annotations: audited.map(|lines| json!({"findings": lines.join("\n")})),
            ..answer
        }
    }
}

/// The whole review that goes back.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Outgoing {
    api_version: &'static str,
    kind: &'static str,
    response: Answer,
}

impl From<Answer> for Outgoing {
    fn from(response: Answer) -> Self {
        Self { api_version: "admission.k8s.io/v1", kind: "AdmissionReview", response }
    }
}
