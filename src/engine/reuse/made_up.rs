//! Finds the values that the API server makes up for each pod of a controller.

use std::ops::Range;

use compact_str::CompactString;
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
    pub(super) spans: Spans,
}

type Spans = Vec<Range<usize>>;
/// The names of fields, and `*` for every element of an array.
type Path = &'static [&'static str];

/// The request's uid first, and then a pod's own values. `text` is a review.
pub(super) fn find(text: &[u8], facts: &Facts) -> Result<Vec<Found>, Malformed> {
    let [uid, name, object] =
        select(text, 0, [&["request", "uid"], &["request", "name"], &["request", "object"]])?;
    let uid = only_string(text, &uid).ok_or(Malformed)?;
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'-';
    let is_odd = uid.len() < 8 || !text[uid.clone()].iter().all(is_plain);
    let kind = if is_odd { Kind::OddUid } else { Kind::Uid };
    let mut found = vec![Found { kind, spans: vec![uid] }];

    if (&*facts.group, &*facts.kind, &*facts.sub_resource) == ("", "Pod", "")
        && facts.operation == "CREATE"
        && is_controller(&facts.username)
        && let [pod] = &object[..]
    {
        found.extend(in_pod(text, pod.start, name)?);
    }
    Ok(found)
}

/// These copy a template, and leave the rest to the server. Any other caller can choose it all.
fn is_controller(username: &str) -> bool {
    match username.strip_prefix("system:serviceaccount:kube-system:") {
        Some(name) => {
            matches!(name, "replicaset-controller" | "job-controller" | "replication-controller")
        }
        None => username == "system:kube-controller-manager",
    }
}

/// The values of the pod at `start` that have exactly the form that the server gives them.
fn in_pod(text: &[u8], start: usize, request_name: Spans) -> Result<Vec<Found>, Malformed> {
    let paths: [Path; _] = [
        &["metadata", "name"],
        &["metadata", "generateName"],
        &["metadata", "uid"],
        &["metadata", "creationTimestamp"],
        &["metadata", "managedFields", "*", "time"],
        &["spec", "volumes", "*"],
        &["spec", "volumes", "*", "name"],
        &["spec", "containers", "*", "volumeMounts", "*", "name"],
        &["spec", "initContainers", "*", "volumeMounts", "*", "name"],
    ];
    let [name, base, uid, created, managed, volumes, volume_names, mounts, init_mounts] =
        select(text, start, paths)?;
    let at = |span: &Range<usize>| &text[span.clone()];
    let with_copies = |name: Range<usize>, others: &[Range<usize>]| {
        let mut spans = vec![name.clone()];
        spans.extend(strings(text, others).filter(|other| at(other) == at(&name)));
        Found { kind: Kind::Name, spans }
    };

    let mut found = Vec::new();
    if let (Some(name), Some(base)) = (only_string(text, &name), only_string(text, &base))
        // The server cuts the base, so that the name fits in a label.
        && is_generated(at(&name), &at(&base)[..base.len().min(58)])
    {
        found.push(with_copies(name, &request_name));
    }
    let mut tokens = strings(text, &volume_names).filter(|name| at(name).starts_with(TOKEN_VOLUME));
    if let (Some(name), None) = (tokens.next(), tokens.next())
        && is_generated(at(&name), TOKEN_VOLUME)
        && let Some(volume) = volumes.iter().find(|volume| volume.contains(&name.start))
        && is_token_volume(at(volume))?
    {
        found.push(with_copies(name, &[mounts, init_mounts].concat()));
    }
    if let Some(uid) = only_string(text, &uid)
        && is_uuid(at(&uid))
    {
        found.push(Found { kind: Kind::Uid, spans: vec![uid] });
    }
    for time in strings(text, &[created, managed].concat()).filter(|time| is_time(at(time))) {
        found.push(Found { kind: Kind::Time, spans: vec![time] });
    }
    Ok(found)
}

const TOKEN_VOLUME: &[u8] = b"kube-api-access-";

/// What the server ends a generated name with. It has no vowels or look-alikes.
/// <https://github.com/kubernetes/apiserver/blob/v0.34.3/pkg/storage/names/generate.go>
pub const NAME_ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";

/// `base` and five characters of that alphabet.
fn is_generated(name: &[u8], base: &[u8]) -> bool {
    let is_random = |byte| NAME_ALPHABET.contains(byte);
    // With an escape in it, the name could be spelled otherwise in an answer.
    let suffix = name.strip_prefix(base).filter(|_| !base.is_empty() && !base.contains(&b'\\'));
    suffix.is_some_and(|suffix| suffix.len() == 5 && suffix.iter().all(is_random))
}

/// Whether this is the volume that the ServiceAccount admission plugin adds. Distributions add
/// sources of their own after the token.
/// <https://github.com/kubernetes/kubernetes/blob/master/plugin/pkg/admission/serviceaccount/admission.go>
fn is_token_volume(volume: &[u8]) -> Result<bool, Malformed> {
    let token: Path = &["projected", "sources", "*", "serviceAccountToken"];
    let [sources, tokens] = select(volume, 0, [&token[..3], token])?;
    let (Some(first), Some(token)) = (sources.first(), tokens.first()) else { return Ok(false) };
    Ok(first.contains(&token.start) && volume[token.start] == b'{')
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

/// Where the values at each of `paths` are, from one pass over the value at `start`.
fn select<const N: usize>(
    text: &[u8],
    start: usize,
    paths: [Path; N],
) -> Result<[Spans; N], Malformed> {
    let mut found = [const { Vec::new() }; N];
    walk(&mut Reader::new(text, start), paths.map(Some), &mut found)?;
    Ok(found)
}

/// `rests` holds what remains of each path that leads to the next value.
fn walk<const N: usize>(
    reader: &mut Reader<'_>,
    rests: [Option<Path>; N],
    found: &mut [Spans; N],
) -> Result<(), Malformed> {
    let enter = |name: &str| {
        rests.map(|rest| match rest {
            Some([step, below @ ..]) if *step == name => Some(below),
            _ => None,
        })
    };
    let leads_on = rests.iter().flatten().any(|rest| !rest.is_empty());
    let (first, start) = (reader.peek(), reader.position());
    match first {
        Some(b'{') if leads_on => {
            reader.fields(|reader, key| walk(reader, enter(&key.name), found))?
        }
        Some(b'[') if leads_on => reader.elements(|reader| walk(reader, enter("*"), found))?,
        _ => _ = reader.skip()?,
    }
    for (rest, spans) in rests.iter().zip(found) {
        if let Some([]) = rest {
            spans.push(start..reader.position());
        }
    }
    Ok(())
}

/// Those of `values` that are strings, without their quotes.
fn strings(text: &[u8], values: &[Range<usize>]) -> impl Iterator<Item = Range<usize>> {
    let strings = values.iter().filter(|value| text[value.start] == b'"');
    strings.map(|string| string.start + 1..string.end - 1)
}

/// Parsers disagree on a field that comes twice.
fn only_string(text: &[u8], values: &[Range<usize>]) -> Option<Range<usize>> {
    if values.len() == 1 { strings(text, values).next() } else { None }
}
