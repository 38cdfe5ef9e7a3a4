//! Reads a review in one pass: its facts, where its objects are, and what to cut from them.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use compact_str::CompactString;

use super::Cuts;
use crate::engine::json::{
    Key, Malformed, Mark, Node, Reader, Room, Text, TreeError, marks, write_string,
};
use crate::engine::patch::Hidden;
use crate::engine::rules::{ManagedFields, Rules, Subject};

/// Which bytes a reply is the answer to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    /// Without what the rules hide. The patch is made to go around that, and shrunk.
    Trimmed,
    /// All of them, and the patch is shrunk.
    Whole,
    /// All of them, and the reply is relayed as it is, but for what the rules protect.
    Original,
}

pub struct Review {
    text: Arc<Text>,
    facts: Facts,
    rules: Arc<Rules>,
    /// The hidden fields.
    marks: Arc<[Mark]>,
    places: Places,
    is_too_costly_to_trim: bool,
}

/// What a review says about itself. What it does not say is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Facts {
    /// Of the review, such as `admission.k8s.io/v1`.
    pub api_version: CompactString,
    pub uid: CompactString,
    pub group: CompactString,
    pub version: CompactString,
    pub kind: CompactString,
    pub sub_resource: CompactString,
    pub operation: CompactString,
    pub name: CompactString,
    pub namespace: CompactString,
    /// Who asks for the write.
    pub username: CompactString,
    pub dry_run: bool,
}

/// What of a review a backend is sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Review,
    Request,
    /// The object, or else the old object.
    Subject,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NotAReview {
    #[error("it is not a JSON object")]
    Malformed,
    #[error("its kind is not AdmissionReview")]
    OtherKind,
}

/// Whether the start of a body says that it is a review. The server puts `kind` first.
pub fn announces_review(prefix: &[u8]) -> bool {
    let mut is_review = false;
    // The prefix is expected to break off.
    let _ = Reader::new(prefix, 0).fields(|reader, key| {
        let value = reader.string()?;
        is_review |= key.name == "kind" && value.as_deref() == Some(KIND);
        Ok(())
    });
    is_review
}

pub const KIND: &str = "AdmissionReview";

/// The marks of this many hidden fields take 16 MiB, and twice that while they are collected.
const MAX_HIDDEN_FIELDS: usize = 1 << 19;

impl Review {
    /// `choose` gives the rules for a review with these facts.
    pub fn read<'r>(
        body: Bytes,
        choose: impl Fn(&Facts) -> &'r Arc<Rules>,
    ) -> Result<Self, NotAReview> {
        let mut pass = Pass::default();
        pass.read(&body, &choose)?;
        let rules = choose(&pass.facts);
        // The server sends the facts before the objects. Another client may not.
        let settled = (Arc::as_ptr(rules), pass.facts.is_status());
        if pass.used.iter().flatten().any(|used| *used != settled) {
            let sub_resource = pass.facts.sub_resource;
            pass = Pass { facts: Facts { sub_resource, ..Facts::default() }, ..Pass::default() };
            pass.read(&body, &|_| rules)?;
        }
        let Pass { facts, cuts, places, .. } = pass;
        let is_too_costly_to_trim = cuts.is_full();
        let marks = if is_too_costly_to_trim { Arc::default() } else { cuts.marks.into() };
        let text = Text::with_known_values(body, cuts.long_values);
        Ok(Self { text, facts, rules: Arc::clone(rules), marks, places, is_too_costly_to_trim })
    }

    pub fn facts(&self) -> &Facts {
        &self.facts
    }

    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    pub fn original(&self) -> &Bytes {
        self.text.bytes()
    }

    /// The review without what is hidden, in pieces.
    pub fn trimmed(&self) -> Vec<Bytes> {
        self.pieces(Part::Review).map(|piece| self.original().slice(piece)).collect()
    }

    /// Where a part is in the original text. Empty if the review has none.
    pub fn place(&self, part: Part) -> Range<usize> {
        match part {
            Part::Review => 0..self.original().len(),
            Part::Request => self.places.request.clone().unwrap_or_default(),
            Part::Subject => {
                let mut places = self.places.object.iter().chain(&self.places.old_object);
                let subject = places.find(|place| self.original()[place.start] == b'{');
                subject.cloned().unwrap_or_default()
            }
        }
    }

    /// Where the pieces of a part are that are not hidden.
    pub fn pieces(&self, part: Part) -> impl Iterator<Item = Range<usize>> {
        marks::remainder(&self.marks, self.place(part))
    }

    pub fn trimmed_len(&self) -> usize {
        self.original().len() - marks::removed_len(&self.marks)
    }

    /// The length of what a backend is sent.
    pub fn len_in(&self, view: View) -> usize {
        if view == View::Trimmed { self.trimmed_len() } else { self.original().len() }
    }

    /// The view to ask about first.
    pub fn first_view(&self) -> View {
        if self.hides_anything() { View::Trimmed } else { View::Whole }
    }

    /// The same review with all of managedFields shown, and the rest hidden as before.
    pub fn with_managed_fields(&self) -> Self {
        let rules = Arc::new(self.rules().clone().with_managed_fields(ManagedFields::Keep));
        Self::read(self.original().clone(), |_| &rules).unwrap_or_else(|_| self.unhidden())
    }

    pub fn hides_anything(&self) -> bool {
        self.hidden_fields() > 0
    }

    /// Whether the rules cover so many fields that nothing is hidden.
    pub fn is_too_costly_to_trim(&self) -> bool {
        self.is_too_costly_to_trim
    }

    pub fn hidden_fields(&self) -> usize {
        self.marks.len()
    }

    /// The memory that is held beside the body: where the hidden fields and long values are.
    pub fn index_bytes(&self) -> usize {
        size_of_val(&*self.marks) + self.text.index_bytes()
    }

    /// The same review with nothing hidden. What the rules protect stays protected.
    pub fn unhidden(&self) -> Self {
        let rules = Rules {
            managed_fields: ManagedFields::Keep,
            drop: Vec::new(),
            keep: Vec::new(),
            ..(*self.rules).clone()
        };
        let (text, facts, places) = (self.text.clone(), self.facts.clone(), self.places.clone());
        Self { text, facts, rules: Arc::new(rules), marks: Arc::default(), places, ..*self }
    }

    /// The original bytes, with another uid, as a dry run. The server marks one in two places.
    pub fn as_dry_run(&self, uid: &str) -> Bytes {
        let body = self.original();
        let Some(request) = self.places.request.clone() else { return body.clone() };
        let mut out = Vec::with_capacity(body.len() + 128);
        out.extend_from_slice(&body[..=request.start]);
        out.extend_from_slice(b"\"uid\":");
        write_string(uid, &mut out);
        out.extend_from_slice(b",\"dryRun\":true");
        let mut reader = Reader::new(body, request.start);
        let copied = reader.fields(|reader, key| {
            if key.name == "options" && reader.peek() == Some(b'{') {
                out.extend_from_slice(br#","options":{"dryRun":["All"]"#);
                reader
                    .fields(|reader, key| self.copy_field(reader, &key, &["dryRun"], &mut out))?;
                out.push(b'}');
                return Ok(());
            }
            self.copy_field(reader, &key, &["uid", "dryRun"], &mut out)
        });
        debug_assert!(copied.is_ok(), "the request was read before");
        out.extend_from_slice(&body[request.end - 1..]);
        out.into()
    }

    /// The `request` field, whole and unopened.
    pub fn request(&self) -> Option<Node> {
        node(&self.text, &self.places.request)
    }

    /// The object, unopened, with or without what is hidden. Absent means `null`.
    pub fn object(&self, trimmed: bool) -> Node {
        self.shown(&self.places.object, trimmed)
    }

    pub fn old_object(&self, trimmed: bool) -> Node {
        self.shown(&self.places.old_object, trimmed)
    }

    /// The object beside the view of it that was shown, for work that keeps within `room`.
    pub fn hidden<'a>(&'a self, trimmed: bool, room: &'a Room) -> Result<Hidden<'a>, TreeError> {
        let object = self.object(false);
        if trimmed { Hidden::new(object, &self.marks, room) } else { Hidden::nothing(object, room) }
    }

    fn copy_field(
        &self,
        reader: &mut Reader<'_>,
        key: &Key<'_>,
        except: &[&str],
        out: &mut Vec<u8>,
    ) -> Result<(), Malformed> {
        let end = reader.skip()?.end;
        if !except.contains(&&*key.name) {
            out.push(b',');
            out.extend_from_slice(&self.original()[key.start..end]);
        }
        Ok(())
    }

    fn shown(&self, place: &Option<Range<usize>>, trimmed: bool) -> Node {
        let object = node(&self.text, place).unwrap_or_else(Node::null);
        if trimmed { object.without(&self.marks) } else { object }
    }
}

fn node(text: &Arc<Text>, place: &Option<Range<usize>>) -> Option<Node> {
    text.span(place.clone()?).ok().map(Node::from)
}

impl Facts {
    /// What the start of a review says. The server sends the objects after the facts.
    pub fn from_start(prefix: &[u8]) -> Self {
        let mut facts = Self::default();
        // The prefix is expected to break off.
        let _ = Reader::new(prefix, 0).fields(|reader, key| match &*key.name {
            "request" => reader.fields(|reader, key| read_fact(reader, &key.name, &mut facts)),
            _ => reader.skip().map(drop),
        });
        facts
    }

    /// Such a review is never kept, on disk or in memory. One that names no kind could be a Secret's.
    pub fn may_hold_credentials(&self) -> bool {
        matches!(self.kind.as_str(), "" | "Secret" | "TokenRequest" | "TokenReview")
    }

    /// What chooses the rules for this review, when it is sent to the URL path `path`.
    pub fn at<'a>(&'a self, path: &'a str) -> Subject<'a> {
        Subject { path, group: &self.group, kind: &self.kind, operation: &self.operation }
    }

    /// The audit log may keep a patch even where it leaves out the object.
    pub(super) fn is_secret(&self) -> bool {
        self.group.is_empty() && self.kind == "Secret"
    }

    /// The webhook of a status update is there to see the status.
    fn is_status(&self) -> bool {
        self.sub_resource == "status"
    }
}

impl From<Malformed> for NotAReview {
    fn from(_: Malformed) -> Self {
        Self::Malformed
    }
}

#[derive(Clone, Default)]
struct Places {
    request: Option<Range<usize>>,
    object: Option<Range<usize>>,
    old_object: Option<Range<usize>>,
}

#[derive(Default)]
struct Pass {
    facts: Facts,
    cuts: Cuts,
    places: Places,
    /// The rules that each object was cut by, and whether its status was spared.
    used: [Option<(*const Rules, bool)>; 2],
}

type Choose<'c, 'r> = &'c dyn Fn(&Facts) -> &'r Arc<Rules>;

impl Pass {
    fn read(&mut self, body: &[u8], choose: Choose<'_, '_>) -> Result<(), NotAReview> {
        u32::try_from(body.len()).map_err(|_| Malformed)?;
        self.cuts.limit = Some(MAX_HIDDEN_FIELDS);
        let mut kind = CompactString::default();
        let mut reader = Reader::new(body, 0);
        reader.fields(|reader, key| match &*key.name {
            "kind" => read_text(reader, &mut kind),
            "apiVersion" => read_text(reader, &mut self.facts.api_version),
            "request" if reader.peek() == Some(b'{') => {
                let start = reader.position();
                reader.fields(|reader, key| self.request_field(reader, &key.name, choose))?;
                set_once(&mut self.places.request, start..reader.position())
            }
            _ => reader.skip().map(drop),
        })?;
        reader.finish()?;
        if kind == KIND { Ok(()) } else { Err(NotAReview::OtherKind) }
    }

    fn request_field(
        &mut self,
        reader: &mut Reader<'_>,
        name: &str,
        choose: Choose<'_, '_>,
    ) -> Result<(), Malformed> {
        let facts = &mut self.facts;
        let (place, used) = match name {
            "object" => (&mut self.places.object, &mut self.used[0]),
            "oldObject" => (&mut self.places.old_object, &mut self.used[1]),
            _ => return read_fact(reader, name, facts),
        };
        let (rules, start) = (choose(facts), reader.position());
        *used = Some((Arc::as_ptr(rules), facts.is_status()));
        self.cuts.read_object(reader, rules, facts.is_status())?;
        set_once(place, start..reader.position())
    }
}

fn read_fact(reader: &mut Reader<'_>, name: &str, facts: &mut Facts) -> Result<(), Malformed> {
    match name {
        "uid" => read_text(reader, &mut facts.uid),
        "subResource" => read_text(reader, &mut facts.sub_resource),
        "operation" => read_text(reader, &mut facts.operation),
        "name" => read_text(reader, &mut facts.name),
        "namespace" => read_text(reader, &mut facts.namespace),
        "dryRun" => reader.raw().map(|value| facts.dry_run = value == b"true"),
        "userInfo" if reader.peek() == Some(b'{') => {
            reader.fields(|reader, key| match &*key.name {
                "username" => read_text(reader, &mut facts.username),
                _ => reader.skip().map(drop),
            })
        }
        "kind" if reader.peek() == Some(b'{') => reader.fields(|reader, key| match &*key.name {
            "group" => read_text(reader, &mut facts.group),
            "version" => read_text(reader, &mut facts.version),
            "kind" => read_text(reader, &mut facts.kind),
            _ => reader.skip().map(drop),
        }),
        _ => reader.skip().map(drop),
    }
}

fn read_text(reader: &mut Reader<'_>, into: &mut CompactString) -> Result<(), Malformed> {
    *into = reader.string()?.unwrap_or_default().into();
    Ok(())
}

/// Parsers disagree on which of two fields with one name counts, so such a body is left alone.
fn set_once(place: &mut Option<Range<usize>>, range: Range<usize>) -> Result<(), Malformed> {
    place.replace(range).map_or(Ok(()), |_| Err(Malformed))
}
