//! The credentials of a source.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1;

/// A Secret's data. It has no `Debug`, so that it cannot be logged.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Secret(pub(super) BTreeMap<String, Vec<u8>>);

impl From<v1::Secret> for Secret {
    fn from(stored: v1::Secret) -> Self {
        Self(stored.data.into_iter().flatten().map(|(key, value)| (key, value.0)).collect())
    }
}

impl Secret {
    pub(super) fn bytes(&self, key: &str) -> Option<&[u8]> {
        self.0.get(key).map(Vec::as_slice).filter(|value| !value.is_empty())
    }

    pub(super) fn text(&self, key: &str) -> Result<Option<&str>, String> {
        self.bytes(key)
            .map(|value| str::from_utf8(value).map_err(|_| format!("{key} in the Secret is not UTF-8")))
            .transpose()
    }
}
