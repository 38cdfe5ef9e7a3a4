//! Two things that kubectl reads and YAML forbids: `[apply, -f, -]` and `"green"# comment`.
//!
//! The parser is shown a text of the same length without them, so that every offset still holds.

use std::borrow::Cow;

use serde_saphyr::granit_parser::{self, ErrorKind, Parser, ScanError, StrInput};

use crate::tools::files::value::MAX_DEPTH;

/// Stands in for a lone dash in a flow collection.
pub const DASH: &str = "_";
/// Each one is found by parsing up to it. Past this many bytes in all, the next is an error.
const MAX_PARSED: usize = 64 << 20;

pub fn parser(text: &str) -> Parser<'_, StrInput<'_>> {
    let options = granit_parser::options! {
        emit_comments: false,
        flow_nesting_limit: MAX_DEPTH,
        block_nesting_limit: MAX_DEPTH,
    };
    Parser::new_from_str_with_options(text, options)
}

/// Whether [`mask`] gets the parser past this error.
pub fn is_tolerated(error: &ScanError) -> bool {
    use ErrorKind::{CommentNotSeparated, PlainScalarStartsWithDashFlowIndicator};
    matches!(error.kind(), CommentNotSeparated | PlainScalarStartsWithDashFlowIndicator)
}

/// `text` with such dashes as [`DASH`], and such comments as spaces.
pub fn mask(text: &str) -> Cow<'_, str> {
    let (mut text, mut parsed) = (Cow::Borrowed(text), 0);
    while parsed < MAX_PARSED {
        let error = parser(&text).find_map(Result::err).filter(is_tolerated);
        let Some(at) = error.and_then(|error| error.marker().byte_offset()) else { break };
        let rest = text.get(at..).unwrap_or_default();
        let masked = match rest.bytes().next() {
            Some(b'-') => DASH.to_owned(),
            Some(b'#') => " ".repeat(rest.find(['\r', '\n']).unwrap_or(rest.len())),
            _ => break,
        };
        text.to_mut().replace_range(at..at + masked.len(), &masked);
        parsed += at;
    }
    text
}
