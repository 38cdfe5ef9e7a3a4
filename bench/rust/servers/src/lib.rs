//! The HTTPS server under the Rust peers. Their command line is `ADDRESS CERT_DIR`.

use std::error::Error;
use std::io;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::BufReader;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

pub type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// Answers every request with the JSON that `handle` returns.
pub async fn serve<F>(handle: fn(Request<Incoming>) -> F) -> Result<()>
where
    F: Future<Output = Result<Vec<u8>>> + Send + 'static,
{
    let [_, address, certs] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: ADDRESS CERT_DIR".into());
    };
    let acceptor = acceptor(Path::new(certs))?;
    let listener = TcpListener::bind(address).await?;
    loop {
        let (socket, _) = listener.accept().await?;
        socket.set_nodelay(true)?;
        // rustls asks the socket for about 4 KiB at a time.
        let handshake = acceptor.accept(BufReader::with_capacity(256 * 1024, socket));
        let service = service_fn(move |request| async move {
            let body =
                handle(request).await.map_err(|error| io::Error::other(error.to_string()))?;
            let response = Response::builder().header("content-type", "application/json");
            response.body(Full::new(Bytes::from(body))).map_err(io::Error::other)
        });
        tokio::spawn(async move {
            let stream = TokioIo::new(handshake.await?);
            http1::Builder::new().serve_connection(stream, service).await.map_err(io::Error::other)
        });
    }
}

fn acceptor(certs: &Path) -> Result<TlsAcceptor> {
    let chain = CertificateDer::pem_file_iter(certs.join("tls.crt"))?
        .collect::<std::result::Result<_, _>>()?;
    let key = PrivateKeyDer::from_pem_file(certs.join("tls.key"))?;
    // The provider that hooktrim uses, so that only the work above TLS differs.
    let mut provider = aws_lc_rs::default_provider();
    // What kube-apiserver negotiates, and the fastest.
    provider.cipher_suites = vec![aws_lc_rs::cipher_suite::TLS13_AES_128_GCM_SHA256];
    let config = rustls::ServerConfig::builder_with_provider(provider.into())
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .with_no_client_auth()
        .with_single_cert(chain, key)?;
    Ok(TlsAcceptor::from(Arc::new(config)))
}
