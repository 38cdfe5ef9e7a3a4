//! The trait for mutation logic written in Rust.

use std::sync::Arc;

use super::request::Request;
use super::response::Response;
use crate::BoxError;

/// Decides on a request, and edits its object.
///
/// An `async fn` or a closure from [`Request`] to `Result<Response, BoxError>` is a mutator.
/// Implement the trait to keep state in a type of your own.
///
/// An error or a panic answers this one request with status 500, so the webhook's `failurePolicy`
/// decides. The error's text is logged and reaches the user, so keep secrets out of it.
///
/// A mutator whose edit touches a hidden field is called a second time, with nothing hidden.
///
/// ```
/// use hooktrim::{BoxError, Mutator, Request, Response};
///
/// struct Team(String);
///
/// impl Mutator for Team {
///     async fn mutate(&self, mut request: Request) -> Result<Response, BoxError> {
///         if let Some(object) = &mut request.object {
///             object.set("/metadata/labels/team", &self.0)?;
///         }
///         Ok(request.allow())
///     }
/// }
/// ```
pub trait Mutator: Send + Sync + 'static {
    /// The future is dropped if the API server stops waiting.
    fn mutate(&self, request: Request) -> impl Future<Output = Result<Response, BoxError>> + Send;
}

impl<Function, Answer> Mutator for Function
where
    Function: Fn(Request) -> Answer + Send + Sync + 'static,
    Answer: Future<Output = Result<Response, BoxError>> + Send,
{
    fn mutate(&self, request: Request) -> impl Future<Output = Result<Response, BoxError>> + Send {
        self(request)
    }
}

/// So that several routes can share one mutator's state.
///
/// ```
/// # use hooktrim::{BoxError, Mutator, Request, Response, Webhook};
/// # #[derive(Default)] struct Injector;
/// # impl Mutator for Injector {
/// #     async fn mutate(&self, request: Request) -> Result<Response, BoxError> { Ok(request.allow()) }
/// # }
/// # let webhook = Webhook::new("tls.crt", "tls.key");
/// let injector = std::sync::Arc::new(Injector::default());
/// let webhook = webhook.route("/pods", injector.clone()).route("/jobs", injector);
/// ```
impl<M: Mutator> Mutator for Arc<M> {
    fn mutate(&self, request: Request) -> impl Future<Output = Result<Response, BoxError>> + Send {
        M::mutate(self, request)
    }
}
