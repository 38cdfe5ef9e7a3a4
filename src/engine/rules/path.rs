//! The paths that rules are written in.

use std::fmt;
use std::str::FromStr;

use crate::engine::json::pointer;
use crate::engine::{Error, ErrorKind};

/// A JSON Pointer into an object, in which `*` stands for every field or element.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RulePath(Vec<String>);

/// Trimming recurses once per token.
const MAX_TOKENS: usize = 64;
const LAST_APPLIED: &str =
    "/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration";

impl RulePath {
    pub fn new<T: Into<String>>(tokens: impl IntoIterator<Item = T>) -> Self {
        Self(tokens.into_iter().map(Into::into).collect())
    }

    pub fn tokens(&self) -> &[String] {
        &self.0
    }

    /// Starts a match at the root of an object.
    pub fn matcher(&self) -> Matcher<'_> {
        Matcher(self.tokens())
    }

    /// Whether the JSON Pointer is at or beneath this path.
    pub fn covers(&self, pointer: &str) -> bool {
        let mut tokens = pointer::tokens(pointer).take(self.0.len());
        tokens
            .try_fold(self.matcher(), |rest, token| rest.field(&token))
            .is_some_and(Matcher::is_done)
    }
}

/// The part of a path that is still to be matched, on the way down an object.
#[derive(Clone, Copy)]
pub struct Matcher<'p>(&'p [String]);

impl Matcher<'_> {
    /// Steps into a field, if the path leads there.
    pub fn field(self, name: &str) -> Option<Self> {
        self.step(|token| token == name)
    }

    /// Steps into an array element, if the path leads there.
    pub fn element(self, index: usize) -> Option<Self> {
        self.step(|token| token.parse() == Ok(index))
    }

    /// Steps into the array elements, if the path leads into any of them.
    pub fn any_element(self) -> Option<Self> {
        self.step(|token| token.parse::<usize>().is_ok())
    }

    /// Whether the path ends at the value that was stepped into.
    pub fn is_done(self) -> bool {
        self.0.is_empty()
    }

    /// Whether the next step leads into every field or element.
    pub fn is_at_wildcard(self) -> bool {
        self.0.first().is_some_and(|token| token == "*")
    }

    fn step(self, matches: impl Fn(&str) -> bool) -> Option<Self> {
        let (token, rest) = self.0.split_first()?;
        (token == "*" || matches(token)).then_some(Self(rest))
    }
}

impl FromStr for RulePath {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = match text {
            "last-applied" => LAST_APPLIED,
            "status" => "/status",
            pointer => pointer,
        };
        let path = Self::new(pointer::tokens(text));
        let fault = if !text.starts_with('/') {
            "it must start with `/`, or be `last-applied` or `status`"
        } else if !pointer::is_strict(text) {
            "`~` must be written `~0`, and `/` within a name `~1`"
        } else if text.ends_with('/') {
            "it ends in `/`"
        } else if path.0.len() > MAX_TOKENS {
            "it has more than 64 parts"
        } else {
            return Ok(path);
        };
        Err(ErrorKind::Config.error(format_args!("{text:?} is not a path: {fault}")))
    }
}

impl fmt::Display for RulePath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|token| write!(formatter, "/{}", pointer::escape(token)))
    }
}
