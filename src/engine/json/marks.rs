//! Fields that are picked out of a text by position.

use std::ops::Range;

/// One field. Marks are kept in the order of the text, and none is inside another.
#[derive(Clone, Debug)]
pub struct Mark {
    /// Where its value starts.
    pub offset: usize,
    /// The bytes to leave out to remove it, with the comma that this makes spare.
    pub cut: Range<usize>,
    /// Chosen by the user's rules, rather than for being part of managedFields.
    pub by_rule: bool,
}

/// The marks on or inside the value at `value`.
pub fn within(marks: &[Mark], value: Range<usize>) -> &[Mark] {
    let marks = &marks[marks.partition_point(|mark| mark.offset < value.start)..];
    &marks[..marks.partition_point(|mark| mark.offset < value.end)]
}

/// Takes from the front of `marks` those before `end`. For a pass over a container's children.
#[inline]
pub fn take_before<'a>(marks: &mut &'a [Mark], end: usize) -> &'a [Mark] {
    // Most children have one mark or none, which needs no search.
    let count = match marks {
        [first, ..] if first.offset >= end => 0,
        [_, second, ..] if second.offset >= end => 1,
        _ => marks.partition_point(|mark| mark.offset < end),
    };
    marks.split_off(..count).unwrap_or_default()
}

/// The pieces that remain of the value at `value` without the marked fields.
pub fn remainder(marks: &[Mark], value: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let cuts = within(marks, value.clone()).iter().map(|mark| &mark.cut);
    let starts = [value.start].into_iter().chain(cuts.clone().map(|cut| cut.end));
    let ends = cuts.map(|cut| cut.start).chain([value.end]);
    starts.zip(ends).map(|(start, end)| start..end).filter(|piece| !piece.is_empty())
}

/// How many bytes go with the marked fields.
pub fn removed_len(marks: &[Mark]) -> usize {
    marks.iter().map(|mark| mark.cut.len()).sum()
}
