//! A certificate authority for tests.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

/// A CA that lives in memory.
#[derive(Debug)]
pub struct Authority(CertifiedIssuer<'static, KeyPair>);

/// A certificate and its key, as PEM.
#[derive(Clone, Debug)]
pub struct Pair {
    /// The certificate.
    pub certificate: String,
    /// The private key.
    pub key: String,
}

impl Default for Authority {
    fn default() -> Self {
        let mut parameters = CertificateParams::default();
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        parameters.distinguished_name.push(DnType::CommonName, "test authority");
        Self(CertifiedIssuer::self_signed(parameters, KeyPair::generate().expect("a key")).expect("a CA"))
    }
}

impl Authority {
    /// The CA's own certificate.
    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// A new server certificate for these names and for loopback.
    pub fn issue(&self, names: &[&str]) -> Pair {
        let names: Vec<String> = names.iter().chain(&["localhost", "127.0.0.1"]).map(|name| (*name).into()).collect();
        let key = KeyPair::generate().expect("a key");
        let certificate = CertificateParams::new(names)
            .and_then(|parameters| parameters.signed_by(&key, &self.0))
            .expect("a certificate");
        Pair { certificate: certificate.pem(), key: key.serialize_pem() }
    }

    /// An HTTP client that trusts only this CA, and uses no proxy.
    pub fn client(&self) -> reqwest::ClientBuilder {
        fleet_shared::startup::install_crypto();
        reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([reqwest::Certificate::from_pem(self.pem().as_bytes()).expect("PEM")])
    }

    /// Serves `routes` over TLS on loopback until the runtime ends, and gives the URL.
    pub fn serve(&self, routes: axum::Router) -> String {
        use fleet_shared::startup::serving;
        let Pair { certificate, key } = self.issue(&[]);
        let tls = serving::tls_config(certificate.as_bytes(), key.as_bytes(), false).expect("a pair");
        let listener = serving::listen("", "127.0.0.1:0").ok().flatten().expect("a port");
        let url = format!("https://localhost:{}", listener.local_addr().expect("an address").port());
        let server = serving::tls_server(listener, axum_server::tls_rustls::RustlsConfig::from_config(tls), false)
            .expect("a server");
        tokio::spawn(server.serve(routes.into_make_service()));
        url
    }
}
