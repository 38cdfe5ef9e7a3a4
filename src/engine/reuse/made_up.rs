//! Finds the values that the API server makes up for each pod of a controller.

use std::ops::Range;

use compact_str::CompactString;
use serde_json::Value;
use uuid::Uuid;

use crate::engine::json::{Malformed, Reader};
use crate::engine::review::Facts;

/// A value that differs between reviews that ask the same question.
#[derive(Clone, Debug, PartialEq)]
pub struct MadeUp {
    pub kind: Kind,
    pub text: CompactString,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// Of a pod or of its token volume.
    Name,
    Uid,
    Time,
    /// A request's uid that could be any text, and so is not looked for in an answer.
    OddUid,
}

/// A made-up value, and every place in the review where it is set aside.
pub(super) struct Found {
    pub(super) kind: Kind,
    /// Each is a string without its quotes. Never empty.
    pub(super) spans: Vec<Range<usize>>,
}

/// The request's uid first, and then a pod's own values. `text` is a review.
pub(super) fn find(text: &[u8], facts: &Facts) -> Result<Vec<Found>, Malformed> {
    let mut request = Request::default();
    fields(text, 0, |name, reader| match name {
        "request" => request.read(reader),
        _ => reader.skip().map(drop),
    })?;
    let uid = request.uid.ok_or(Malformed)?;
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'-';
    let is_odd = uid.len() < 8 || !text[uid.clone()].iter().all(is_plain);
    let mut found =
        vec![Found { kind: if is_odd { Kind::OddUid } else { Kind::Uid }, spans: vec![uid] }];

    let is_pod = (&*facts.group, &*facts.kind, &*facts.sub_resource) == ("", "Pod", "");
    let by_controller = request.username.is_some_and(|name| is_controller(&text[name]));
    if let Some(start) =
        request.object.filter(|_| is_pod && facts.operation == "CREATE" && by_controller)
    {
        found.extend(Pod::read(text, start)?.made_up(text, request.name));
    }
    Ok(found)
}

/// These copy a template, and leave the rest to the server. Any other caller can choose it all.
fn is_controller(username: &[u8]) -> bool {
    match username.strip_prefix(b"system:serviceaccount:kube-system:") {
        Some(name) => {
            matches!(name, b"replicaset-controller" | b"job-controller" | b"replication-controller")
        }
        None => username == b"system:kube-controller-manager",
    }
}

type Span = Option<Range<usize>>;

#[derive(Default)]
struct Request {
    uid: Span,
    name: Span,
    username: Span,
    object: Option<usize>,
}

impl Request {
    fn read(&mut self, reader: &mut Reader<'_>) -> Result<(), Malformed> {
        reader.fields(|reader, key| match &*key.name {
            "uid" => string(reader, &mut self.uid),
            "name" => string(reader, &mut self.name),
            "userInfo" => field(reader, "username", |reader| string(reader, &mut self.username)),
            "object" => reader.skip().map(|object| self.object = Some(object.start)),
            _ => reader.skip().map(drop),
        })
    }
}

#[derive(Default)]
struct Pod {
    name: Span,
    generate_name: Span,
    uid: Span,
    times: Vec<Range<usize>>,
    /// Each volume's name, and all of it.
    volumes: Vec<(Range<usize>, Range<usize>)>,
    mounts: Vec<Range<usize>>,
}

impl Pod {
    fn read(text: &[u8], start: usize) -> Result<Self, Malformed> {
        let mut pod = Self::default();
        fields(text, start, |name, reader| match name {
            "metadata" => reader.fields(|reader, key| pod.metadata(reader, &key.name)),
            "spec" => reader.fields(|reader, key| pod.spec(reader, &key.name)),
            _ => reader.skip().map(drop),
        })?;
        Ok(pod)
    }

    fn metadata(&mut self, reader: &mut Reader<'_>, name: &str) -> Result<(), Malformed> {
        match name {
            "name" => string(reader, &mut self.name),
            "generateName" => string(reader, &mut self.generate_name),
            "uid" => string(reader, &mut self.uid),
            "creationTimestamp" => push_string(reader, &mut self.times),
            "managedFields" => each(reader, "time", &mut self.times),
            _ => reader.skip().map(drop),
        }
    }

    fn spec(&mut self, reader: &mut Reader<'_>, name: &str) -> Result<(), Malformed> {
        match name {
            "volumes" => reader.elements(|reader| {
                let (start, mut name) = (reader.position(), None);
                field(reader, "name", |reader| string(reader, &mut name))?;
                self.volumes.extend(name.map(|name| (name, start..reader.position())));
                Ok(())
            }),
            "containers" | "initContainers" => reader.elements(|reader| {
                field(reader, "volumeMounts", |reader| each(reader, "name", &mut self.mounts))
            }),
            _ => reader.skip().map(drop),
        }
    }

    /// Those that have exactly the form that the server gives them.
    fn made_up(self, text: &[u8], request_name: Span) -> Vec<Found> {
        let at = |span: &Range<usize>| &text[span.clone()];
        let with_copies = |first: Range<usize>, others: &[Range<usize>]| {
            let copies = others.iter().filter(|other| at(other) == at(&first)).cloned();
            Found {
                kind: Kind::Name,
                spans: std::iter::once(first.clone()).chain(copies).collect(),
            }
        };
        let mut found = Vec::new();
        if let (Some(name), Some(base)) = (self.name, self.generate_name.as_ref().map(at))
            // The server cuts the base, so that the name fits in a label.
            && is_generated(at(&name), &base[..base.len().min(58)])
        {
            found.push(with_copies(name, request_name.as_slice()));
        }
        let mut tokens = self.volumes.iter().filter(|(name, _)| at(name).starts_with(TOKEN_VOLUME));
        if let (Some((name, volume)), None) = (tokens.next(), tokens.next())
            && is_generated(at(name), TOKEN_VOLUME)
            && is_token_volume(at(volume))
        {
            found.push(with_copies(name.clone(), &self.mounts));
        }
        let uid = self.uid.filter(|uid| is_uuid(at(uid))).map(|uid| (Kind::Uid, uid));
        let times =
            self.times.into_iter().filter(|time| is_time(at(time))).map(|time| (Kind::Time, time));
        found.extend(
            uid.into_iter().chain(times).map(|(kind, span)| Found { kind, spans: vec![span] }),
        );
        found
    }
}

const TOKEN_VOLUME: &[u8] = b"kube-api-access-";

/// `base` and five characters of the server's alphabet, which has no vowels or look-alikes.
/// <https://github.com/kubernetes/apiserver/blob/v0.34.3/pkg/storage/names/generate.go>
fn is_generated(name: &[u8], base: &[u8]) -> bool {
    let is_random = |byte| b"bcdfghjklmnpqrstvwxz2456789".contains(byte);
    // With an escape in it, the name could be spelled otherwise in an answer.
    let suffix = name.strip_prefix(base).filter(|_| !base.is_empty() && !base.contains(&b'\\'));
    suffix.is_some_and(|suffix| suffix.len() == 5 && suffix.iter().all(is_random))
}

/// Whether this is the volume that the ServiceAccount admission plugin adds. Distributions add
/// sources of their own after the token.
/// <https://github.com/kubernetes/kubernetes/blob/master/plugin/pkg/admission/serviceaccount/admission.go>
fn is_token_volume(volume: &[u8]) -> bool {
    serde_json::from_slice::<Value>(volume)
        .is_ok_and(|volume| volume["projected"]["sources"][0]["serviceAccountToken"].is_object())
}

fn is_uuid(text: &[u8]) -> bool {
    let mut spelled = Uuid::encode_buffer();
    Uuid::try_parse_ascii(text)
        .is_ok_and(|uuid| uuid.hyphenated().encode_lower(&mut spelled).as_bytes() == text)
}

/// Whole seconds in UTC, such as `2026-01-02T03:04:05Z`.
fn is_time(text: &[u8]) -> bool {
    text.len() == 20
        && str::from_utf8(text).is_ok_and(|text| humantime::parse_rfc3339(text).is_ok())
}

fn fields(
    text: &[u8],
    start: usize,
    mut visit: impl FnMut(&str, &mut Reader<'_>) -> Result<(), Malformed>,
) -> Result<(), Malformed> {
    Reader::new(text, start).fields(|reader, key| visit(&key.name, reader))
}

/// Visits one field of the next value, if that is an object.
fn field(
    reader: &mut Reader<'_>,
    name: &str,
    mut visit: impl FnMut(&mut Reader<'_>) -> Result<(), Malformed>,
) -> Result<(), Malformed> {
    if reader.peek() != Some(b'{') {
        return reader.skip().map(drop);
    }
    reader.fields(
        |reader, key| if key.name == name { visit(reader) } else { reader.skip().map(drop) },
    )
}

/// Collects the string `name` of each object in the next array.
fn each(
    reader: &mut Reader<'_>,
    name: &str,
    into: &mut Vec<Range<usize>>,
) -> Result<(), Malformed> {
    reader.elements(|reader| field(reader, name, |reader| push_string(reader, into)))
}

fn push_string(reader: &mut Reader<'_>, into: &mut Vec<Range<usize>>) -> Result<(), Malformed> {
    let mut span = None;
    string(reader, &mut span).map(|()| into.extend(span))
}

/// Notes where the next value is, if it is a string. Parsers disagree on a field that comes twice.
fn string(reader: &mut Reader<'_>, into: &mut Span) -> Result<(), Malformed> {
    let (is_string, value) = (reader.peek() == Some(b'"'), reader.skip()?);
    let earlier = std::mem::replace(into, is_string.then(|| value.start + 1..value.end - 1));
    earlier.map_or(Ok(()), |_| Err(Malformed))
}
