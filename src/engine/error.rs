//! The library's error type, and the one for its users' errors.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use crate::engine::json::{Malformed, TreeError};

/// Any error. `?` makes one from all that implements [`std::error::Error`], and from a string.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why one of the library's functions failed.
///
/// The message names the cause in full, and never holds a value from an object. Where an
/// [`io::Error`](std::io::Error) or a [`serde_json::Error`] lies behind it, that is its `source`.
/// Two errors are equal if their kinds and messages are.
///
/// ```
/// use std::error::Error as _;
/// use std::io;
///
/// use hooktrim::{ErrorKind, Request, Webhook};
///
/// let allow = |request: Request| async { Ok(request.allow()) };
/// let error = Webhook::new("absent.crt", "absent.key").route("/", allow).bind().err().unwrap();
/// assert_eq!(error.kind(), ErrorKind::Io);
/// let source = error.source().and_then(|source| source.downcast_ref::<io::Error>());
/// assert_eq!(source.map(io::Error::kind), Some(io::ErrorKind::NotFound));
/// ```
#[derive(Clone)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    /// It is only ever read, so a panic cannot leave it half changed.
    source: Option<Arc<AssertUnwindSafe<BoxError>>>,
}

/// What an [`Error`] is about.
///
/// ```
/// # use hooktrim::{ErrorKind, Request, Rules};
/// # use serde_json::json;
/// # #[tokio::main] async fn main() -> Result<(), hooktrim::BoxError> {
/// let check = |request: Request| async {
///     match request.object.as_ref().ok_or("no object")?.get::<u16>("/port") {
///         Ok(_) => Ok(request.allow()),
///         // The user's mistake. Any other is the mutator's.
///         Err(error) if error.kind() == ErrorKind::Decode => Ok(request.deny("not a port")),
///         Err(error) => Err(error.into()),
///     }
/// };
/// let request = json!({"operation": "CREATE", "object": {"port": 70000}});
/// assert!(!hooktrim::admit(&check, request, &Rules::default()).await?.allowed);
/// # Ok(()) }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The input is not JSON, or not the review or patch that it should be.
    Malformed,
    /// A JSON Pointer is badly written, or leads where nothing can be put.
    Pointer,
    /// A value does not fit the type that it is read into.
    Decode,
    /// A value has no JSON form.
    Encode,
    /// A change cannot be made into a patch that loses nothing.
    Patch,
    /// A rule, a route, a variable or the content of a file is wrong.
    Config,
    /// A file cannot be read, or a socket cannot be used.
    Io,
}

impl Error {
    /// What the error is about.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn with_source(
        self,
        source: impl std::error::Error + Send + Sync + 'static,
    ) -> Self {
        Self { source: Some(Arc::new(AssertUnwindSafe(Box::new(source)))), ..self }
    }
}

impl ErrorKind {
    pub(crate) fn error(self, message: impl fmt::Display) -> Error {
        Error { kind: self, message: message.to_string(), source: None }
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&*self.source.as_ref()?.0)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

/// Short, since a `main` that fails prints this form.
impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Error").field(&self.kind).field(&self.message).finish()
    }
}

impl PartialEq for Error {
    fn eq(&self, other: &Self) -> bool {
        (self.kind, &self.message) == (other.kind, &other.message)
    }
}

impl Eq for Error {}

impl From<Malformed> for Error {
    fn from(error: Malformed) -> Self {
        ErrorKind::Malformed.error(error)
    }
}

impl From<TreeError> for Error {
    fn from(error: TreeError) -> Self {
        match error {
            TreeError::Malformed(error) => error.into(),
            TreeError::TooCostly => ErrorKind::Patch.error(error),
        }
    }
}
