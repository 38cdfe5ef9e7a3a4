//! A server for mutators, as the library's users see it.

use std::future::poll_fn;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use http_body::Body;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tower_service::Service;

use super::routes::{Role, Routes};
use super::server::Server;
use crate::engine::rules::reuse_period;
use crate::proxy::backend::{Backend, Fallback, Mutators};
use crate::proxy::config::Config;
use crate::proxy::settings::Settings;
use crate::proxy::tls::KeyPairFiles;
use crate::proxy::wire::Payload;
use crate::{BoxError, Error, ErrorKind, Mutator, Rules};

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
    pub(super) config: Config,
    routes: Routes,
    /// The first misuse of the builder, which `bind` reports.
    mistake: Option<Error>,
}

impl Webhook {
    /// Takes the PEM files of the certificate chain to serve, and of its key.
    pub fn new(certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        let identity = KeyPairFiles { certificate: certificate.into(), key: key.into() };
        let config = Config::new(identity, Backend::Mutators(Mutators::default()));
        Self { config, routes: Routes::default(), mistake: None }
    }

    /// Reads the `HOOKTRIM_*` variables as `hooktrim serve` does. `HOOKTRIM_TLS_CERT` and
    /// `HOOKTRIM_TLS_KEY` are required, and the builder's methods override what is read.
    ///
    /// The variables about what to hide hold for each route that has no rules of its own, and
    /// `HOOKTRIM_CONFIG` needs the feature `rules-file`. Those about the log are left to the program.
    /// Those that need an upstream, `HOOKTRIM_TLS_DIR` and `HOOKTRIM_OBSERVE` among them, are not read.
    pub fn from_env() -> Result<Self, Error> {
        let settings = Settings::from_env().map_err(|cause| ErrorKind::Config.error(cause))?;
        let routes = Routes::new(settings.rules.clone());
        let config = settings.into_config(Backend::Mutators(Mutators::default()));
        Ok(Self { config, routes, mistake: None })
    }

    /// Serves a mutator at a URL path, with `metadata.managedFields` hidden from it.
    pub fn route(self, path: &str, mutator: impl Mutator) -> Self {
        self.add(path, Role::Mutating, mutator, None)
    }

    /// Serves a mutator at a URL path, with its own rules for what is hidden and protected.
    pub fn route_with(self, path: &str, mutator: impl Mutator, rules: Rules) -> Self {
        self.add(path, Role::Mutating, mutator, Some(rules))
    }

    /// Serves logic that only gives a verdict, for a ValidatingWebhookConfiguration.
    ///
    /// Its edits have no effect, and no patch is ever sent. Nothing is hidden from it.
    ///
    /// ```
    /// # use hooktrim::{BoxError, Request, Response, Webhook};
    /// async fn owned(request: Request) -> Result<Response, BoxError> {
    ///     let has_team = request.object.as_ref().ok_or("no object")?.contains("/metadata/labels/team")?;
    ///     Ok(if has_team { request.allow() } else { request.deny("the label `team` is required") })
    /// }
    ///
    /// let webhook = Webhook::new("tls.crt", "tls.key").validate("/owned", owned);
    /// ```
    pub fn validate(self, path: &str, validator: impl Mutator) -> Self {
        self.add(path, Role::Validating, validator, None)
    }

    /// As [`validate`](Self::validate), with its own rules for what is hidden.
    ///
    /// ```
    /// # use hooktrim::{ManagedFields, Request, Rules, Webhook};
    /// # let check = |request: Request| async { Ok(request.allow()) };
    /// let owners = Rules::default().with_managed_fields(ManagedFields::Owners);
    /// let webhook = Webhook::new("tls.crt", "tls.key").validate_with("/ownership", check, owners);
    /// ```
    pub fn validate_with(self, path: &str, validator: impl Mutator, rules: Rules) -> Self {
        self.add(path, Role::Validating, validator, Some(rules))
    }

    /// Serves every path that has no route with a tower service, such as an axum `Router` with a
    /// conversion webhook in it.
    ///
    /// The service gets each request unread, so it has to limit the size of a body itself. As for a
    /// mutator, an error or a panic is a 500, and no answer by the deadline is a 504.
    ///
    /// ```
    /// # use hooktrim::{BoxError, Webhook};
    /// let version = tower::service_fn(|_request| async {
    ///     Ok::<_, BoxError>(http::Response::new("1.4.0".to_owned()))
    /// });
    /// let webhook = Webhook::new("tls.crt", "tls.key").fallback(version);
    /// ```
    pub fn fallback<S, B>(mut self, service: S) -> Self
    where
        S: Service<http::Request<Incoming>, Response = http::Response<B>>,
        S: Clone + Send + Sync + 'static,
        S::Future: Send,
        S::Error: Into<BoxError>,
        B: Body<Data = Bytes> + Send + 'static,
        B::Error: Into<BoxError>,
    {
        let serve = move |request| {
            let mut service = service.clone();
            async move {
                poll_fn(|context| service.poll_ready(context)).await.map_err(Into::into)?;
                let response = service.call(request).await.map_err(Into::into)?;
                Ok(response.map(|body| Payload::streaming(body.map_err(Into::into))))
            }
            .boxed()
        };
        let added = self.routes.add_fallback(Fallback(Box::new(serve)));
        self.note(added)
    }

    /// Adds a check to `/readyz`, which answers 503 and the error's text while any check fails.
    /// It runs for every probe. Requests that arrive meanwhile are served all the same.
    ///
    /// ```
    /// # let webhook = hooktrim::Webhook::new("tls.crt", "tls.key");
    /// let (_set_synced, synced) = tokio::sync::watch::channel(false);
    /// let webhook = webhook.readiness_check(move || {
    ///     let synced = *synced.borrow();
    ///     async move { if synced { Ok(()) } else { Err("the cache has not synced".into()) } }
    /// });
    /// ```
    pub fn readiness_check<F>(mut self, check: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        self.config.admin.readiness_checks.push(Box::new(move || check().boxed()));
        self
    }

    /// Appends what `render` gives, in Prometheus' text format, to each answer from `/metrics`.
    /// It runs on a thread that may block. Names that start with `hooktrim_` are taken.
    ///
    /// ```
    /// # let webhook = hooktrim::Webhook::new("tls.crt", "tls.key");
    /// let recorder = metrics_exporter_prometheus::PrometheusBuilder::new().install_recorder()?;
    /// let webhook = webhook.extra_metrics(move || recorder.render());
    /// # Ok::<(), hooktrim::BoxError>(())
    /// ```
    pub fn extra_metrics(mut self, render: impl Fn() -> String + Send + Sync + 'static) -> Self {
        self.config.admin.metrics.push(Box::new(render));
        self
    }

    /// Takes every route's rules from a file in the format of `--config`, and reloads it when it
    /// changes. Needs the feature `rules-file`.
    ///
    /// Where the file does not set `managedFields`, a webhook with any validator has `keep`.
    #[cfg(feature = "rules-file")]
    pub fn rules_file(mut self, file: impl Into<PathBuf>) -> Self {
        self.routes.shared.config = Some(file.into());
        self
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
    /// for each. A plain allow is reused once three calls have given it, for up to `max_age`, which is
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
        Server::bind(self.into_config()?)
    }

    /// Binds, serves until SIGTERM or SIGINT, and then drains.
    pub async fn serve(self) -> Result<(), Error> {
        self.bind()?.serve_until_signal().await
    }

    fn into_config(self) -> Result<Config, Error> {
        self.mistake.map_or(Ok(()), Err)?;
        let mut config = self.config;
        config.exchange.rules = self.routes.rules()?;
        config.exchange.backend = Backend::Mutators(self.routes.into_mutators());
        Ok(config)
    }

    fn add(mut self, path: &str, role: Role, logic: impl Mutator, rules: Option<Rules>) -> Self {
        let added = self.routes.add(path, role, logic, rules);
        self.note(added)
    }

    fn note(self, step: Result<(), Error>) -> Self {
        Self { mistake: self.mistake.or(step.err()), ..self }
    }
}
