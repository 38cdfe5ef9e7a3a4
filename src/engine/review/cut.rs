//! The trimming pass: walks an object only as deep as the rules go, and notes what to leave out.
//!
//! ```text
//! drop /a, /b/*/x   {"a":1,"b":[{"n":2,"x":3}],"c":{...}}
//! spans              ^^^^^^           ^^^^^^                 each field with one comma
//! marks                  ^                 ^                 where its value starts
//! remainder         {"b":[{"n":2}],"c":{...}}                `c` is skipped, never parsed
//! ```

use std::ops::Range;
use std::sync::LazyLock;

use bytes::Bytes;

use crate::engine::json::{Malformed, Mark, Reader, marks};
use crate::engine::rules::{ManagedFields, Matcher, RulePath, Rules};

/// What one pass over a text found.
#[derive(Default)]
pub struct Cuts {
    pub marks: Vec<Mark>,
    /// Long values that were passed, so that opening the object need not scan them again.
    pub long_values: Vec<Range<usize>>,
    /// Neither list grows past this.
    pub limit: Option<usize>,
}

const LONG_VALUE: usize = 512;

static MANAGED_FIELDS: LazyLock<RulePath> =
    LazyLock::new(|| RulePath::new(["metadata", "managedFields"]));
/// The key stays, with `{}`: some webhooks refuse an entry that has no `fieldsV1`.
static FIELD_SETS: LazyLock<RulePath> =
    LazyLock::new(|| RulePath::new(["metadata", "managedFields", "*", "fieldsV1", "*"]));
static ALWAYS_KEPT: LazyLock<[RulePath; 3]> =
    LazyLock::new(|| ["apiVersion", "kind", "metadata"].map(|name| RulePath::new([name])));

impl Cuts {
    /// Passes over the object at `reader`, and cuts what `rules` hide.
    pub fn read_object(
        &mut self,
        reader: &mut Reader<'_>,
        rules: &Rules,
        show_status: bool,
    ) -> Result<(), Malformed> {
        let drops = built_in(rules).map(|path| (path.matcher(), false)).into_iter();
        let drops = drops.chain(rules.drop.iter().map(|path| (path.matcher(), true))).collect();
        let keeps = (!rules.keep.is_empty())
            .then(|| rules.keep.iter().chain(&*ALWAYS_KEPT).map(RulePath::matcher).collect());
        self.value(reader, &Scope { drops, keeps, show_status })
    }

    /// Every path along which `rules` can hide a field.
    pub fn paths(rules: &Rules) -> Vec<Matcher<'_>> {
        let paths = built_in(rules).into_iter().chain(&rules.drop).chain(&rules.keep);
        paths.map(RulePath::matcher).collect()
    }

    /// Whether the limit was reached. The marks are then of no use.
    pub fn is_full(&self) -> bool {
        Some(self.marks.len()) == self.limit
    }

    /// How many bytes are left out.
    pub fn removed_len(&self) -> usize {
        marks::removed_len(&self.marks)
    }

    /// What remains of `value`, a value in the text that was read. Nothing is copied.
    pub fn remainder(&self, text: &Bytes, value: Range<usize>) -> Vec<Bytes> {
        marks::remainder(&self.marks, value).map(|piece| text.slice(piece)).collect()
    }

    #[inline(always)]
    fn value(&mut self, reader: &mut Reader<'_>, scope: &Scope<'_>) -> Result<(), Malformed> {
        let first = reader.peek();
        let start = reader.position();
        match first {
            Some(b'{') if scope.can_hide() => self.object(reader, scope)?,
            Some(b'[') if scope.can_hide() => self.array(reader, scope)?,
            _ => _ = reader.skip()?,
        }
        if reader.position() - start >= LONG_VALUE && Some(self.long_values.len()) != self.limit {
            self.long_values.push(start..reader.position());
        }
        Ok(())
    }

    fn array(&mut self, reader: &mut Reader<'_>, scope: &Scope<'_>) -> Result<(), Malformed> {
        // Unless a rule names an index, all elements share one scope.
        let (mut index, mut inner, names_index) = (0, scope.element(0), scope.names_index());
        reader.elements(|reader| {
            if names_index {
                inner = scope.element(index);
                index += 1;
            }
            self.value(reader, &inner)
        })
    }

    fn object(&mut self, reader: &mut Reader<'_>, scope: &Scope<'_>) -> Result<(), Malformed> {
        let (mut previous_end, mut any_shown) = (None, false);
        reader.fields(|reader, key| {
            // A hidden field takes the comma before it, or after it while none is shown yet.
            let comma = previous_end.unwrap_or(key.start)..key.start;
            match scope.field(&key.name) {
                Step::Hide { by_rule } => {
                    let offset = reader.position();
                    self.value(reader, &Scope::default())?;
                    if !self.is_full() {
                        self.marks.push(Mark {
                            offset,
                            cut: comma.start..reader.position(),
                            by_rule,
                        });
                    }
                }
                Step::Show(inner) => {
                    if !std::mem::replace(&mut any_shown, true)
                        && !comma.is_empty()
                        && let Some(hidden) = self.marks.last_mut()
                    {
                        hidden.cut.end = comma.end;
                    }
                    self.value(reader, &inner)?;
                }
            }
            previous_end = Some(reader.position());
            Ok(())
        })
    }
}

/// The rest of each path that leads into the current value.
#[derive(Default)]
struct Scope<'r> {
    /// Each with whether it is one of the user's rules.
    drops: Vec<(Matcher<'r>, bool)>,
    /// If set, fields that none of these lead into are hidden.
    keeps: Option<Vec<Matcher<'r>>>,
    /// Show `status` whatever the paths say. Set only at the root.
    show_status: bool,
}

enum Step<'r> {
    Hide { by_rule: bool },
    Show(Scope<'r>),
}

impl<'r> Scope<'r> {
    fn can_hide(&self) -> bool {
        !self.drops.is_empty() || self.keeps.is_some()
    }

    fn names_index(&self) -> bool {
        let drops = self.drops.iter().map(|(path, _)| path);
        drops.chain(self.keeps.iter().flatten()).any(|path| !path.is_at_wildcard())
    }

    #[inline(always)]
    fn field(&self, name: &str) -> Step<'r> {
        if self.show_status && name == "status" {
            return Step::Show(Scope::default());
        }
        let mut leads_on = self.keeps.is_some();
        for &(path, by_rule) in &self.drops {
            match path.field(name) {
                Some(rest) if rest.is_done() => return Step::Hide { by_rule },
                rest => leads_on |= rest.is_some(),
            }
        }
        if !leads_on {
            return Step::Show(Scope::default());
        }
        let inner = self.enter(|path| path.field(name));
        if inner.keeps.as_ref().is_some_and(Vec::is_empty) {
            return Step::Hide { by_rule: true };
        }
        Step::Show(inner)
    }

    /// An element cannot be hidden, so one that no kept path leads into is left whole.
    fn element(&self, index: usize) -> Self {
        let mut inner = self.enter(|path| path.element(index));
        inner.keeps.take_if(|keeps| keeps.is_empty());
        inner
    }

    fn enter(&self, step: impl Fn(Matcher<'r>) -> Option<Matcher<'r>>) -> Self {
        let drops = self.drops.iter().filter_map(|&(path, by_rule)| {
            step(path).filter(|rest| !rest.is_done()).map(|rest| (rest, by_rule))
        });
        // A kept path that ends here lifts the restriction for all that is beneath it.
        let keeps = self.keeps.as_ref().and_then(|keeps| {
            let rests = keeps.iter().filter_map(|&path| step(path));
            rests.map(|rest| (!rest.is_done()).then_some(rest)).collect()
        });
        Self { drops: drops.collect(), keeps, show_status: false }
    }
}

fn built_in<'a>(rules: &Rules) -> Option<&'a RulePath> {
    match rules.managed_fields {
        ManagedFields::Drop => Some(&*MANAGED_FIELDS),
        ManagedFields::Owners | ManagedFields::Auto => Some(&*FIELD_SETS),
        ManagedFields::Keep => None,
    }
}
