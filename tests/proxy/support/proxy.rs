//! The proxy under test.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpStream;

use super::*;

pub fn hooktrim() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hooktrim"));
    command.env_clear().stdin(Stdio::null());
    command
}

/// The flags of `serve` for these certificate files, on free ports.
pub fn serve_flags(certs: &Mount, upstream: &str) -> Vec<String> {
    vec![
        format!("--tls-cert={}", certs.path("tls.crt")),
        format!("--tls-key={}", certs.path("tls.key")),
        format!("--upstream={upstream}"),
        "--listen=127.0.0.1:0".to_owned(),
        "--admin-listen=127.0.0.1:0".to_owned(),
    ]
}

pub struct Proxy {
    pub address: SocketAddr,
    pub admin: SocketAddr,
    /// The CA that clients trust, in PEM.
    pub ca: String,
    pub certs: Mount,
    process: Option<Process>,
}

impl Proxy {
    /// Hides all of managedFields from the first review on, unless `flags` name another mode.
    pub async fn start(webhook: &Webhook, flags: &[&str]) -> Self {
        let authority = Authority::new();
        let certs = Mount::new(&authority.issue("localhost").files());
        Self::start_with(authority.pem(), certs, webhook, flags).await
    }

    /// With nothing but `flags` set.
    pub async fn by_default(webhook: &Webhook, flags: &[&str]) -> Self {
        let authority = Authority::new();
        let certs = Mount::new(&authority.issue("localhost").files());
        Self::start_by(hooktrim(), authority.pem(), certs, webhook, flags).await
    }

    pub async fn before_function(function: &Webhook, flags: &[&str]) -> Self {
        let url = format!("--function={}/run?a=b", function.url());
        Self::by_default(function, &[&[url.as_str()], flags].concat()).await
    }

    pub async fn start_with(ca: String, certs: Mount, webhook: &Webhook, flags: &[&str]) -> Self {
        let mut command = hooktrim();
        command.env("HOOKTRIM_MANAGED_FIELDS", "drop");
        Self::start_by(command, ca, certs, webhook, flags).await
    }

    /// `command` runs hooktrim with the arguments that are added to it.
    pub async fn start_by(
        mut command: Command,
        ca: String,
        certs: Mount,
        webhook: &Webhook,
        flags: &[&str],
    ) -> Self {
        let mut usual = serve_flags(&certs, &webhook.url());
        if flags
            .iter()
            .any(|flag| flag.starts_with("--function") || flag.starts_with("--upstream="))
        {
            usual.retain(|flag| !flag.starts_with("--upstream"));
        }
        if flags.iter().any(|flag| flag.starts_with("--tls-dir")) {
            usual.retain(|flag| !flag.starts_with("--tls-"));
        }
        command.arg("serve").args(usual).args(flags);
        let mut process = Process::spawn(command);
        let mut addresses = None;
        eventually("the proxy to listen", async || {
            assert!(process.child.try_wait().unwrap().is_none(), "the proxy exited");
            addresses = process.log().lines().find_map(listening_on);
            addresses.is_some()
        })
        .await;
        let (address, admin) = addresses.unwrap();
        Self { address, admin, ca, certs, process: Some(process) }
    }

    /// Runs on the test's own runtime, and so on its clock.
    pub fn in_process(webhook: &Webhook, flags: &[&str]) -> Self {
        let authority = Authority::new();
        let certs = Mount::new(&authority.issue("localhost").files());
        let mut arguments = serve_flags(&certs, &webhook.url());
        arguments.extend(flags.iter().map(|&flag| flag.to_owned()));
        if !flags.iter().any(|flag| flag.starts_with("--managed-fields")) {
            arguments.push("--managed-fields=drop".to_owned());
        }
        let (address, admin) = hooktrim::cli::spawn_server(arguments).unwrap();
        Self { address, admin, ca: authority.pem(), certs, process: None }
    }

    /// Serves the mutators that `routes` adds, on the test's own runtime.
    pub fn with_mutators(routes: impl FnOnce(hooktrim::Webhook) -> hooktrim::Webhook) -> Self {
        let authority = Authority::new();
        let certs = Mount::new(&authority.issue("localhost").files());
        let free = SocketAddr::from(([127, 0, 0, 1], 0));
        let webhook = hooktrim::Webhook::new(certs.path("tls.crt"), certs.path("tls.key"));
        let server = routes(webhook.listen(free).admin_listen(free)).bind().unwrap();
        let (address, admin) = (server.address(), server.admin_address());
        tokio::spawn(server.serve_until(std::future::pending()));
        Self { address, admin, ca: authority.pem(), certs, process: None }
    }

    pub async fn tls(&self) -> Tls {
        handshake(self.address, client_config(&self.ca, None)).await.unwrap()
    }

    pub async fn served_leaf(&self) -> rustls::pki_types::CertificateDer<'static> {
        self.tls().await.get_ref().1.peer_certificates().unwrap()[0].clone()
    }

    pub async fn connect(&self) -> Client {
        Client::over(self.tls().await).await
    }

    pub async fn connect_http2(&self) -> http2::SendRequest<Body> {
        let mut config = client_config(&self.ca, None);
        config.alpn_protocols = vec![b"h2".into()];
        let stream = TokioIo::new(handshake(self.address, config).await.unwrap());
        let (sender, connection) = http2::handshake(TokioExecutor::new(), stream).await.unwrap();
        tokio::spawn(connection);
        sender
    }

    pub async fn review(&self, review: &Bytes) -> Answer {
        self.connect().await.review(review).await
    }

    pub async fn post(&self, target: &str, body: impl Into<Bytes>) -> Answer {
        self.connect().await.send(post(target, whole(body))).await
    }

    /// Sends a review to `/held`, which a [`Gate`] keeps waiting.
    pub async fn hold(&self, review: Bytes) -> tokio::task::JoinHandle<Answer> {
        let mut client = self.connect().await;
        tokio::spawn(async move { client.send(post("/held?timeout=60s", whole(review))).await })
    }

    pub async fn admin(&self, path: &str) -> Answer {
        let mut client = Client::over(TcpStream::connect(self.admin).await.unwrap()).await;
        client.send(request("GET", path).body(whole("")).unwrap()).await
    }

    pub async fn wait_until_ready(&self) {
        eventually("readiness", async || self.admin("/readyz").await.status == 200).await;
    }

    /// The sum of the samples that `selector` picks: a name less its `hooktrim_`, then any labels,
    /// as in `resends_total reason=patch_failed`.
    pub async fn metric(&self, selector: &str) -> f64 {
        let mut words = selector.split(' ');
        let name = format!("hooktrim_{}", words.next().unwrap());
        let labels: Vec<_> = words.map(|label| label.replace('=', "=\"") + "\"").collect();
        let metrics = self.admin("/metrics").await;
        let samples = metrics.text().lines().filter(|line| {
            line.split(['{', ' ']).next() == Some(&name)
                && labels.iter().all(|label| line.contains(label))
        });
        samples.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }

    pub async fn wait_for_metric(&self, selector: &str, value: u32) {
        let what = format!("{selector} to be {value}");
        eventually(&what, async || self.metric(selector).await == f64::from(value)).await;
    }

    pub async fn wait_for_log(&self, text: &str) -> String {
        let process = self.process.as_ref().unwrap();
        eventually(text, async || process.log().contains(text)).await;
        process.log()
    }

    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.process.as_ref().unwrap().child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// Waits for the process to end, and returns all of its log too.
    pub async fn exit(&mut self) -> (ExitStatus, String) {
        let process = self.process.as_mut().unwrap();
        eventually("the exit", async || process.child.try_wait().unwrap().is_some()).await;
        process.reader.take().unwrap().join().unwrap();
        (process.child.wait().unwrap(), process.log())
    }
}

struct Process {
    child: Child,
    log: Arc<Mutex<String>>,
    reader: Option<JoinHandle<()>>,
}

impl Process {
    fn spawn(mut command: Command) -> Self {
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let (stderr, log) = (child.stderr.take().unwrap(), Arc::<Mutex<String>>::default());
        let shared = log.clone();
        let reader = std::thread::spawn(move || {
            for line in BufReader::new(stderr).lines() {
                *shared.lock().unwrap() += &(line.unwrap() + "\n");
            }
        });
        Self { child, log, reader: Some(reader) }
    }

    fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        self.reader.take().map(JoinHandle::join);
        let log = self.log();
        if std::thread::panicking() {
            eprintln!("--- the proxy's log ---\n{log}");
        } else {
            assert!(!log.contains("panicked"), "{log}");
        }
    }
}

/// The two addresses in the first line of a log, in either format.
fn listening_on(line: &str) -> Option<(SocketAddr, SocketAddr)> {
    let mut addresses = line.split([' ', '=', '"']).filter_map(|word| word.parse().ok());
    line.contains("listening").then(|| addresses.next().zip(addresses.next()))?
}
