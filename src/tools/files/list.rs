//! Cuts a List into its items without building its tree. A YAML item keeps its dash, and so reads
//! as a list of one:
//!
//! ```text
//! kind: List
//! items:
//! - kind: Pod      the first piece
//!   spec: {}
//! - kind: Secret   the second
//! metadata: {}
//! ```

use std::ops::Range;

use super::json;
use super::split::{Format, Piece};
use super::text::LineCounter;
use super::value::MAX_DEPTH;
use super::yaml::{self, Kind, Layout, Parser};

/// The items of `piece`, or `piece` itself if it is no List or cannot be read in parts.
pub fn open(text: &str, piece: Piece) -> Vec<Piece> {
    let source = &text[piece.span.clone()];
    let items = match piece.format {
        Format::Json => json_items(source),
        Format::Yaml => yaml_items(source),
    };
    let Some(items) = items else { return vec![piece] };
    let Piece { format, span: Range { start, .. }, line, .. } = piece;
    let mut lines = LineCounter::new(source, 0, line);
    let item = |item: Range<usize>| Piece {
        format,
        span: start + item.start..start + item.end,
        line: lines.line_at(item.start),
        json_error: None,
    };
    items.into_iter().map(item).collect()
}

fn json_items(source: &str) -> Option<Vec<Range<usize>>> {
    let items = json::item_spans(source)?;
    let rest = json::read(&around(source, &items, "")?, 1).ok()?;
    let all_objects = items.iter().all(|item| source[item.clone()].starts_with('{'));
    (all_objects && rest.objects().is_empty()).then_some(items)
}

fn yaml_items(source: &str) -> Option<Vec<Range<usize>>> {
    let bounds = yaml_bounds(source)?;
    let items: Vec<_> = bounds.windows(2).map(|pair| pair[0]..pair[1]).collect();
    let first = source.get(items.first()?.clone())?;
    let empty = format!("{}- []\n", &first[..first.find('-')?]);
    let rest = yaml::Reader::default().read(&around(source, &items, &empty)?, 1).ok()?;
    // With that one item it stands for no object, unless it is no List.
    rest.objects().is_empty().then_some(items)
}

/// The document with `filler` in place of its items.
fn around(source: &str, items: &[Range<usize>], filler: &str) -> Option<String> {
    Some([&source[..items.first()?.start], filler, &source[items.last()?.end..]].concat())
}

/// The start of the line of each item under `items`, and the end of the last item.
///
/// `None` unless they are block mappings, and if the document has an alias, which ties parts together.
fn yaml_bounds(source: &str) -> Option<Vec<usize>> {
    let mut bounds = Vec::new();
    let (mut depth, mut is_key, mut in_items) = (0, false, false);
    for event in Parser::new(source) {
        let event = event.ok()?;
        if depth == 1 && event.kind != Kind::End {
            is_key = !is_key;
        }
        match (&event.kind, depth) {
            (Kind::Alias(_), _) => return None,
            // The parser's time is quadratic in depth, and the reader will refuse this anyway.
            _ if depth > MAX_DEPTH => return None,
            (Kind::Mapping(Layout::Block), 0) => {}
            (_, 0) => return None,
            (key, 1) if is_key => {
                in_items = matches!(key, Kind::Scalar { text, .. } if text == "items");
                // Of two such fields the later counts.
                if in_items {
                    bounds.clear();
                }
            }
            _ if !in_items => {}
            (Kind::Sequence(Layout::Block), 1) | (Kind::End, 3) => {
                bounds.push(line_start(source, event.range.start)?);
            }
            (Kind::Mapping(Layout::Block) | Kind::End, 2) => {}
            (_, 2) => return None,
            _ => {}
        }
        match event.kind {
            Kind::Mapping(_) | Kind::Sequence(_) => depth += 1,
            Kind::End => depth -= 1,
            _ => {}
        }
    }
    Some(bounds)
}

/// `None` if more than indentation stands before `offset`.
fn line_start(source: &str, offset: usize) -> Option<usize> {
    let before = source.get(..offset)?.trim_end_matches(' ');
    if offset == source.len() {
        Some(offset)
    } else {
        before.ends_with('\n').then_some(before.len())
    }
}
