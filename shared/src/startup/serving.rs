//! Listening sockets and TLS servers.

use std::{
    net::{SocketAddr, TcpListener},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use axum_server::{
    Server,
    accept::NoDelayAcceptor,
    tls_rustls::{RustlsAcceptor, RustlsConfig},
};
use hyper_util::rt::TokioTimer;
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};

const CONNECTION_BUFFER: usize = 64 << 10;

/// Listens on an address as Go writes it: `:8081` is every interface, and `0` is off.
pub fn listen(flag: &str, address: &str) -> Result<Option<TcpListener>> {
    let listener = match address {
        "0" | "" => return Ok(None),
        // The IPv6 wildcard takes IPv4 too, but not every node has IPv6.
        port if port.starts_with(':') => {
            TcpListener::bind(format!("[::]{port}")).or_else(|_| TcpListener::bind(format!("0.0.0.0{port}")))
        }
        address => TcpListener::bind(address),
    };
    let listener = listener.with_context(|| format!("cannot listen on {address} ({flag})"))?;
    listener.set_nonblocking(true)?;
    Ok(Some(listener))
}

/// TLS settings from a PEM chain and its key.
pub fn tls_config(chain: &[u8], key: &[u8], http2: bool) -> Result<Arc<ServerConfig>> {
    let chain =
        CertificateDer::pem_slice_iter(chain).collect::<Result<_, _>>().context("the certificate is not PEM")?;
    let key = PrivateKeyDer::from_pem_slice(key).ok().context("the key file holds no PEM private key")?;
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let mut config =
        builder.with_no_client_auth().with_single_cert(chain, key).context("the certificate and key are no pair")?;
    config.alpn_protocols = if http2 { vec![b"h2".into(), b"http/1.1".into()] } else { vec![b"http/1.1".into()] };
    Ok(Arc::new(config))
}

/// An HTTPS server that does not let a silent client hold a connection for ever.
pub fn tls_server(
    listener: TcpListener,
    tls: RustlsConfig,
    http2: bool,
) -> Result<Server<SocketAddr, RustlsAcceptor<NoDelayAcceptor>>> {
    let mut server =
        axum_server::from_tcp(listener)?.acceptor(RustlsAcceptor::new(tls).acceptor(NoDelayAcceptor::new()));
    // Longer than the API server keeps an idle connection, so that it is the one to close it.
    server.http_builder().http1().timer(TokioTimer::new()).header_read_timeout(Duration::from_secs(120));
    // A connection holds this much beside its request, and there can be hundreds.
    server.http_builder().http1().max_buf_size(CONNECTION_BUFFER);
    server.http_builder().http2().initial_connection_window_size(CONNECTION_BUFFER as u32);
    Ok(if http2 { server } else { server.http1_only() })
}
