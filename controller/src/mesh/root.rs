//! The root of a Mesh's own SPIRE.

use base64::{Engine, prelude::BASE64_STANDARD};
use fleet_shared::mesh::Layout;
use rcgen::{BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, KeyPair, KeyUsagePurpose};
use serde_json::Value;

/// The certificate that signs SPIRE's own short-lived ones, and its key, as PEM.
pub(super) struct Root {
    pub(super) certificate: String,
    pub(super) key: String,
}

impl Root {
    pub(super) fn generate(mesh: &Layout) -> Result<Self, rcgen::Error> {
        let (mut wanted, key) = (CertificateParams::default(), KeyPair::generate()?);
        let year = i32::from(jiff::Timestamp::now().to_zoned(jiff::tz::TimeZone::UTC).year());
        (wanted.not_before, wanted.not_after) =
            (rcgen::date_time_ymd(year - 1, 1, 1), rcgen::date_time_ymd(year + 11, 1, 1));
        wanted.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        wanted.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        wanted.distinguished_name = DistinguishedName::new();
        wanted.distinguished_name.push(DnType::CommonName, mesh.named("mesh-root"));
        Ok(Self { certificate: wanted.self_signed(&key)?.pem(), key: key.serialize_pem() })
    }

    pub(super) fn stored_in(secret: &Value) -> Option<Self> {
        let read = |key| String::from_utf8(BASE64_STANDARD.decode(secret["data"].get(key)?.as_str()?).ok()?).ok();
        Some(Self { certificate: read("tls.crt")?, key: read("tls.key")? })
    }
}
