//! A server for mutators, as the library's users see it.

use std::env;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;

use crate::engine::rules::{Match, RuleBook, reuse_period};
use crate::proxy::backend::{Backend, Mutators};
use crate::proxy::config::Config;
use crate::proxy::rule_source::RuleSource;
use crate::proxy::server;
use crate::proxy::telemetry::Causes;
use crate::proxy::tls::KeyPairFiles;
use crate::{Error, Mutator, Request, Rules};

/// Builds an admission webhook from [`Mutator`]s.
///
/// It serves TLS on port 7443, and `/metrics`, `/livez` and `/readyz` on port 7080. Certificates
/// are reloaded when they change. It logs through `tracing`, and needs a tokio runtime.
///
/// ```no_run
/// use hooktrim::{Request, Rules, Webhook};
///
/// # async fn serve() -> Result<(), hooktrim::Error> {
/// let allow = |request: Request| async { Ok(request.allow()) };
/// Webhook::new("certs/tls.crt", "certs/tls.key")
///     .route("/everything", allow)
///     .route_with("/without-status", allow, Rules::default().with_drop("status")?)
///     .serve()
///     .await
/// # }
/// ```
#[must_use]
pub struct Webhook {
    config: Config,
    mutators: Mutators,
    rules: Vec<(Match, Rules)>,
    #[cfg(feature = "rules-file")]
    rules_file: Option<PathBuf>,
    /// The first misuse of the builder, which `bind` reports.
    mistake: Option<Error>,
}

impl Webhook {
    /// Takes the PEM files of the certificate chain to serve, and of its key.
    pub fn new(certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        let identity = KeyPairFiles { certificate: certificate.into(), key: key.into() };
        Self {
            config: Config::new(identity, Backend::Mutators(Mutators::default())),
            mutators: Mutators::default(),
            rules: Vec::new(),
            #[cfg(feature = "rules-file")]
            rules_file: None,
            mistake: None,
        }
    }

    /// Takes the files from `HOOKTRIM_TLS_CERT` and `HOOKTRIM_TLS_KEY`. It also reads
    /// `HOOKTRIM_CLIENT_CA`, `HOOKTRIM_LISTEN` and `HOOKTRIM_ADMIN_LISTEN`, and no other variable.
    pub fn from_env() -> Result<Self, Error> {
        let file = |name| env::var_os(name).ok_or_else(|| Error::new(format!("{name} is not set")));
        let mut webhook = Self::new(file("HOOKTRIM_TLS_CERT")?, file("HOOKTRIM_TLS_KEY")?);
        webhook.config.tls.client_ca = env::var_os("HOOKTRIM_CLIENT_CA").map(PathBuf::from);
        let Config { listen, admin_listen, .. } = &mut webhook.config;
        for (name, address) in
            [("HOOKTRIM_LISTEN", listen), ("HOOKTRIM_ADMIN_LISTEN", admin_listen)]
        {
            if let Some(text) = env::var_os(name) {
                *address = text.to_string_lossy().parse().map_err(|_| {
                    Error::new(format!("{name} is {text:?}, and not an address like 0.0.0.0:7443"))
                })?;
            }
        }
        Ok(webhook)
    }

    /// Serves a mutator at a URL path, with `metadata.managedFields` hidden from it.
    pub fn route(self, path: &str, mutator: impl Mutator) -> Self {
        self.route_with(path, mutator, Rules::default())
    }

    /// Serves a mutator at a URL path, with its own rules for what is hidden and protected.
    pub fn route_with(mut self, path: &str, mutator: impl Mutator, rules: Rules) -> Self {
        let mutator = Arc::new(mutator);
        let mutate = move |request| {
            let mutator = mutator.clone();
            async move { Ok(mutator.mutate(Request::new(request)).await?.0) }.boxed()
        };
        if !path.starts_with('/') {
            self.mistake.get_or_insert(Error::new(format!("{path:?} does not start with `/`")));
        } else if !self.mutators.insert(path, mutate) {
            self.mistake.get_or_insert(Error::new(format!("{path:?} has two mutators")));
        }
        self.rules.push((Match { paths: vec![path.to_owned()], ..Match::default() }, rules));
        self
    }

    /// Takes every route's rules from a file in the format of `--config`, and reloads it when it
    /// changes. Needs the feature `rules-file`.
    #[cfg(feature = "rules-file")]
    pub fn rules_file(self, file: impl Into<PathBuf>) -> Self {
        Self { rules_file: Some(file.into()), ..self }
    }

    /// Sets where the API server connects. Port 0 takes a free one.
    pub fn listen(mut self, address: SocketAddr) -> Self {
        self.config.listen = address;
        self
    }

    /// Sets where the metrics and probes are served.
    pub fn admin_listen(mut self, address: SocketAddr) -> Self {
        self.config.admin_listen = address;
        self
    }

    /// Accepts only clients whose certificate one of the CAs in this PEM file signed.
    pub fn client_ca(mut self, file: impl Into<PathBuf>) -> Self {
        self.config.tls.client_ca = Some(file.into());
        self
    }

    /// Never calls a mutator twice for one request. An edit of a hidden field is then a 502.
    pub fn no_resend(mut self) -> Self {
        self.config.exchange.resend = false;
        self
    }

    /// Answers a burst of identical requests, such as a ReplicaSet's pods, without calling a mutator
    /// for each. An answer is reused once three calls have given it, for up to `max_age`, which is
    /// a minute at most.
    ///
    /// Not for a mutator that counts, allocates or spreads, or whose answer must follow a change
    /// elsewhere sooner than that.
    ///
    /// ```
    /// # let webhook = hooktrim::Webhook::new("tls.crt", "tls.key");
    /// let webhook = webhook.reuse(std::time::Duration::from_secs(10));
    /// ```
    pub fn reuse(mut self, max_age: Duration) -> Self {
        match reuse_period(max_age) {
            Ok(max_age) => self.config.exchange.reuse = Some(max_age),
            Err(error) => _ = self.mistake.get_or_insert(error),
        }
        self
    }

    /// Sets the most bytes of reviews to hold, 128 MiB by default. Past it, requests wait.
    pub fn memory_budget(mut self, bytes: usize) -> Self {
        self.config.exchange.memory_budget = bytes;
        self
    }

    /// Sets how long serving goes on once the server is told to stop, 5 s by default.
    pub fn drain_delay(mut self, delay: Duration) -> Self {
        self.config.drain_delay = delay;
        self
    }

    /// Reads the files and binds the ports, which is all that can go wrong at the start.
    pub fn bind(self) -> Result<Server, Error> {
        self.mistake.map_or(Ok(()), Err)?;
        if self.rules.is_empty() {
            return Err(Error::new("the webhook has no route"));
        }
        let mut config = self.config;
        config.exchange.backend = Backend::Mutators(self.mutators);
        let routes = Arc::new(RuleBook::new(self.rules));
        config.exchange.rules = RuleSource::Fixed(routes.clone());
        #[cfg(feature = "rules-file")]
        if let Some(file) = self.rules_file {
            if routes.entries().any(|(_, rules)| *rules != Rules::default()) {
                return Err(Error::new("rules come from `route_with` or `rules_file`, not both"));
            }
            config.exchange.rules =
                RuleSource::file(file, crate::ManagedFields::default()).map_err(with_causes)?;
        }
        server::Server::bind(config).map(Server).map_err(with_causes)
    }

    /// Binds, serves until SIGTERM or SIGINT, and then drains.
    pub async fn serve(self) -> Result<(), Error> {
        self.bind()?.0.run_until_signal().await.map_err(with_causes)
    }
}

/// A [`Webhook`] with its ports bound, for a program that handles signals itself, or a test.
///
/// ```no_run
/// # async fn serve(webhook: hooktrim::Webhook) -> Result<(), hooktrim::Error> {
/// let server = webhook.listen(([127, 0, 0, 1], 0).into()).bind()?;
/// println!("serving on {}", server.address());
/// server.serve_until(tokio::time::sleep(std::time::Duration::from_secs(60))).await
/// # }
/// ```
#[must_use]
pub struct Server(server::Server);

impl Server {
    /// Where reviews are served.
    pub fn address(&self) -> SocketAddr {
        self.0.address()
    }

    /// Where the metrics and probes are served.
    pub fn admin_address(&self) -> SocketAddr {
        self.0.admin_address()
    }

    /// Serves until `shutdown` completes, and then drains. Dropping the future stops it at once.
    pub async fn serve_until(self, shutdown: impl Future<Output = ()>) -> Result<(), Error> {
        self.0.run(shutdown).await.map_err(with_causes)
    }
}

fn with_causes(error: impl std::error::Error + 'static) -> Error {
    Error::new(Causes(&error))
}
