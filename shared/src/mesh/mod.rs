//! What the webhook, which injects sidecars, and the controller, which installs the rest, must agree on.

pub mod alloy;
pub mod pod;

use jiff::Timestamp;

use crate::{
    manifests::{is_name, is_namespace_name},
    resources::MeshSpec,
    text::field_path,
};

/// The attributes that say which collectors are a mesh's: its cluster, its name, and `gateway` or `agent`.
pub const OWN_ATTRIBUTES: [&str; 3] = ["mesh_cluster", "mesh", "mesh_role"];

/// Leaves room for a suffix, and for the hash in a StatefulSet's revision label.
const MAX_NAME: usize = 39;

/// A Mesh, as far as it decides what runs.
#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    /// The Mesh's name.
    pub name: String,
    /// When it was created. The older of two keeps a namespace.
    pub created: Timestamp,
    /// What it asks for.
    pub spec: MeshSpec,
}

impl Layout {
    /// The name of one of its objects.
    pub fn named(&self, part: &str) -> String {
        format!("{}-{part}", self.name)
    }

    /// The host name of one of its Services.
    pub fn host(&self, part: &str) -> String {
        format!("{}.{}.svc", self.named(part), self.spec.install_namespace)
    }

    /// The install namespace, then the watched ones.
    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&self.spec.install_namespace).chain(&self.spec.watch_namespaces).map(String::as_str)
    }

    /// A namespace that `other`, a different Mesh, uses too.
    pub fn shared_with(&self, other: &Self) -> Option<&str> {
        self.namespaces().find(|ours| self.name != other.name && other.namespaces().any(|theirs| theirs == *ours))
    }

    /// Orders meshes by their right to a namespace.
    pub fn seniority(&self) -> (Timestamp, &str) {
        (self.created, &self.name)
    }

    /// The CSI driver that mounts SPIRE's socket into pods.
    pub fn csi_driver(&self) -> String {
        match &self.spec.mtls.existing_spire {
            None => format!("{}.csi.spiffe.io", self.name),
            Some(spire) if spire.csi_driver.is_empty() => "csi.spiffe.io".into(),
            Some(spire) => spire.csi_driver.clone(),
        }
    }

    /// The file name of that socket.
    pub fn socket_name(&self) -> &str {
        let named = self.spec.mtls.existing_spire.as_ref().map(|spire| spire.socket_name.as_str());
        named.filter(|name| !name.is_empty()).unwrap_or("spire-agent.sock")
    }

    /// Each field that cannot work, with the cause. Without any, every name is safe in SPIRE's configuration.
    pub fn faults(&self) -> Vec<(String, &'static str)> {
        let (spec, mut faults) = (&self.spec, Vec::new());
        let mut require = |holds: bool, field: &str, why| faults.extend((!holds).then(|| (field.to_owned(), why)));
        let namespace = "a namespace is lower-case letters, digits and -, and at most 63 of them";
        let name = "a name is lower-case letters, digits, - and .";
        require(
            is_namespace_name(&self.name) && self.name.starts_with(char::is_alphabetic) && self.name.len() <= MAX_NAME,
            "metadata.name",
            "Services are named after a Mesh, so its name is a letter, then at most 38 letters, digits and -",
        );
        require(is_namespace_name(&spec.install_namespace), "spec.installNamespace", namespace);
        require(is_name(&spec.credentials_secret), "spec.credentialsSecret", name);
        for (index, watched) in spec.watch_namespaces.iter().enumerate() {
            let field = format!("spec.watchNamespaces[{index}]");
            require(is_namespace_name(watched), &field, namespace);
            require(*watched != spec.install_namespace, &field, "the install namespace cannot be watched");
            require(!spec.watch_namespaces[..index].contains(watched), &field, "this namespace is listed twice");
        }
        for (index, secret) in spec.image_pull_secrets.iter().enumerate() {
            require(is_name(&secret.name), &format!("spec.imagePullSecrets[{index}].name"), name);
        }
        require(
            is_name(&self.csi_driver()) || spec.mtls.existing_spire.is_none(),
            "spec.mtls.existingSpire.csiDriver",
            name,
        );
        require(is_name(self.socket_name()), "spec.mtls.existingSpire.socketName", name);
        for key in spec.attributes.keys() {
            let field = field_path("spec.attributes", key);
            require(!OWN_ATTRIBUTES.contains(&key.as_str()), &field, "the mesh sets this attribute itself");
        }
        faults
    }
}
