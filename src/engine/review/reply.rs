//! Reads a webhook's reply as kube-apiserver would, and splices another patch into it.
//! <https://github.com/kubernetes/apiserver/blob/v0.34.3/pkg/admission/plugin/webhook/request/admissionreview.go>

use std::ops::Range;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::GeneralPurposeConfig;
use bytes::Bytes;

use super::Facts;
use super::envelope::KIND;
use crate::engine::json::{
    Key, Malformed, Reader, Room, TreeError, decode_string, validate, write_string,
};

pub struct Reply<'a> {
    text: &'a [u8],
    envelope: Object<'a>,
    response: Object<'a>,
}

/// What the server makes of a reply.
pub enum Verdict {
    /// It refuses the envelope, and `failurePolicy` decides.
    Refused,
    Denied,
    Allowed {
        patch: Option<Bytes>,
    },
}

impl<'a> Reply<'a> {
    /// As [`Reply::read`], having counted what it takes to decode the reply's strings.
    pub(in crate::engine) fn read_within(text: &'a [u8], room: &Room) -> Result<Self, TreeError> {
        // A string with an escape is copied several times.
        let copies = if memchr::memchr(b'\\', text).is_some() { 3 } else { 1 };
        room.spend(copies * text.len())?;
        Ok(Self::read(text)?)
    }

    pub fn read(text: &'a [u8]) -> Result<Self, Malformed> {
        let envelope = Object::read(text, 0)?;
        let response = match envelope.place("response")? {
            Some(place) if text[place.start] == b'{' => Object::read(text, place.start)?,
            _ => Object::default(),
        };
        match response.fields.iter().find(|(key, _)| key.name == "patch") {
            // Most of a long reply is its patch, and decoding that checks it.
            Some((_, patch)) if text[patch.start] == b'"' && patch.len() > text.len() / 2 => {
                validate(&[&text[..patch.start], br#""""#, &text[patch.end..]].concat())?;
            }
            _ => validate(text)?,
        }
        Ok(Self { text, envelope, response })
    }

    pub fn verdict(&self, request: &Facts) -> Result<Verdict, Malformed> {
        if self.response.range.is_empty() {
            return Ok(Verdict::Refused);
        }
        let patch = self.patch()?;
        // v1beta1 has none of these checks.
        if request.api_version == "admission.k8s.io/v1" {
            let has_type = self.value(&self.response, "patchType")?.is_some();
            if !(self.says(&self.envelope, "kind", KIND)?
                && self.says(&self.envelope, "apiVersion", &request.api_version)?
                && self.says(&self.response, "uid", &request.uid)?
                && has_type == patch.is_some()
                && (!has_type || self.says(&self.response, "patchType", "JSONPatch")?))
            {
                return Ok(Verdict::Refused);
            }
        }
        Ok(match self.value(&self.response, "allowed")? {
            Some(b"true") => Verdict::Allowed { patch: patch.map(Bytes::from) },
            Some(b"false") | None => Verdict::Denied,
            Some(_) => Verdict::Refused,
        })
    }

    pub fn patch(&self) -> Result<Option<Vec<u8>>, Malformed> {
        let patch = self.value(&self.response, "patch")?.map(decode_patch).transpose()?;
        Ok(patch.filter(|patch| !patch.is_empty()))
    }

    /// The text of the response's fields but its uid and patch, each with a comma after it.
    pub fn other_fields(&self) -> Vec<u8> {
        let mut out = Vec::new();
        self.copy_fields(|name| !matches!(name, "uid" | "patch" | "patchType"), &mut out);
        out
    }

    /// A reply to `request`, made of [`Reply::other_fields`] and a patch, which may be empty.
    pub fn write(request: &Facts, fields: &[u8], patch: &[u8]) -> Bytes {
        let mut out = format!(r#"{{"kind":"{KIND}","apiVersion":"#).into_bytes();
        write_string(&request.api_version, &mut out);
        out.extend_from_slice(br#","response":{"uid":"#);
        write_string(&request.uid, &mut out);
        out.push(b',');
        out.extend_from_slice(fields);
        end_with_patch(patch, &mut out);
        out.extend_from_slice(b"}}");
        out.into()
    }

    /// The reply with `patch`, which may be empty, in place of its own, and `warnings` after its own.
    pub fn splice(
        &self,
        patch: &[u8],
        warnings: &[String],
        room: &Room,
    ) -> Result<Bytes, TreeError> {
        room.spend(4 * patch.len())?;
        let mut out = Vec::with_capacity(256 + patch.len() / 3 * 4);
        out.extend_from_slice(&self.text[..=self.response.range.start]);
        let is_kept = |name: &str| match name {
            "patch" | "patchType" => false,
            "warnings" => warnings.is_empty(),
            _ => true,
        };
        self.copy_fields(is_kept, &mut out);
        if !warnings.is_empty() {
            write_warnings(self.value(&self.response, "warnings")?, warnings, &mut out)?;
            out.push(b',');
        }
        end_with_patch(patch, &mut out);
        out.extend_from_slice(&self.text[self.response.range.end - 1..]);
        Ok(out.into())
    }

    fn copy_fields(&self, is_wanted: impl Fn(&str) -> bool, out: &mut Vec<u8>) {
        for (key, value) in self.response.fields.iter().filter(|(key, _)| is_wanted(&key.name)) {
            out.extend_from_slice(&self.text[key.start..value.end]);
            out.push(b',');
        }
    }

    /// To Go, `null` is the same as no field.
    fn value(&self, object: &Object<'_>, name: &str) -> Result<Option<&'a [u8]>, Malformed> {
        Ok(object.place(name)?.map(|place| &self.text[place]).filter(|value| *value != b"null"))
    }

    fn says(&self, object: &Object<'_>, name: &str, expected: &str) -> Result<bool, Malformed> {
        Ok(self.value(object, name)?.map(decode_string).transpose()?.unwrap_or_default()
            == expected)
    }
}

/// Ends a list of fields that each have a comma after them.
fn end_with_patch(patch: &[u8], out: &mut Vec<u8>) {
    if !patch.is_empty() {
        out.extend_from_slice(br#""patchType":"JSONPatch","patch":""#);
        out.extend_from_slice(BASE64.encode(patch).as_bytes());
        out.push(b'"');
    }
    out.pop_if(|last| *last == b',');
}

fn write_warnings(
    own: Option<&[u8]>,
    added: &[String],
    out: &mut Vec<u8>,
) -> Result<(), Malformed> {
    out.extend_from_slice(br#""warnings":["#);
    Reader::new(own.unwrap_or(b"[]"), 0).elements(|reader| {
        out.extend_from_slice(reader.raw()?);
        out.push(b',');
        Ok(())
    })?;
    for warning in added {
        write_string(warning, out);
        out.push(b',');
    }
    out.pop();
    out.push(b']');
    Ok(())
}

/// Like Go's: padding is required, and the unused bits of the last symbol are not checked.
const BASE64_CONFIG: GeneralPurposeConfig =
    GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true);

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
static BASE64: LazyLock<base64::engine::Simd> =
    LazyLock::new(|| base64::engine::Simd::standard(BASE64_CONFIG));
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
static BASE64: LazyLock<base64::engine::GeneralPurpose> = LazyLock::new(|| {
    base64::engine::GeneralPurpose::new(&base64::alphabet::STANDARD, BASE64_CONFIG)
});

/// Go reads bytes from base64, which may hold line breaks, or from an array of numbers.
fn decode_patch(value: &[u8]) -> Result<Vec<u8>, Malformed> {
    if value.starts_with(b"[") {
        return serde_json::from_slice(value).map_err(|_| Malformed);
    }
    if let [b'"', content @ .., b'"'] = value
        && let Ok(patch) = BASE64.decode(content)
    {
        return Ok(patch);
    }
    BASE64.decode(decode_string(value)?.replace(['\r', '\n'], "")).map_err(|_| Malformed)
}

/// Kubernetes' types have fewer than ten. With more than this it is no reply that we know.
const MAX_FIELDS: usize = 256;

#[derive(Default)]
struct Object<'a> {
    range: Range<usize>,
    fields: Vec<(Key<'a>, Range<usize>)>,
}

impl<'a> Object<'a> {
    fn read(text: &'a [u8], start: usize) -> Result<Self, Malformed> {
        let (mut reader, mut fields) = (Reader::new(text, start), Vec::new());
        reader.fields(|reader, key| {
            if fields.len() == MAX_FIELDS {
                return Err(Malformed);
            }
            fields.push((key, reader.skip()?));
            Ok(())
        })?;
        Ok(Self { range: start..reader.position(), fields })
    }

    /// Go merges two fields with one name, in ways not worth imitating.
    fn place(&self, name: &str) -> Result<Option<Range<usize>>, Malformed> {
        let mut places = self.fields.iter().filter(|(key, _)| key.name == name);
        match (places.next(), places.next()) {
            (first, None) => Ok(first.map(|(_, place)| place.clone())),
            _ => Err(Malformed),
        }
    }
}
