//! Reads an HTTP/1.1 response from the bytes that have arrived. No I/O.
//!
//! Each step consumes from the front of `unread`, or returns `None` to ask for more.

use std::io;
use std::mem::MaybeUninit;

use bytes::{Buf, Bytes};
use http::header::{CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode};
use http_body::Frame;
use httparse::Status;

pub(super) struct Head {
    pub(super) response: Response<()>,
    pub(super) framing: Framing,
    /// Whether the connection may carry another request after this response.
    pub(super) keeps_alive: bool,
}

impl Head {
    /// Passes over interim responses, but for 101.
    pub(super) fn read(unread: &mut Bytes, method: &Method) -> io::Result<Option<Self>> {
        while !unread.is_empty() {
            let mut fields = [const { MaybeUninit::uninit() }; MAX_FIELDS];
            let mut parsed = httparse::Response::new(&mut []);
            // As lenient as Go: a denial that the API server would read must not become a 502.
            let mut parser = httparse::ParserConfig::default();
            parser
                .allow_multiple_spaces_in_response_status_delimiters(true)
                .allow_obsolete_multiline_headers_in_responses(true)
                .ignore_invalid_headers_in_responses(true);
            let status =
                parser.parse_response_with_uninit_headers(&mut parsed, unread, &mut fields);
            let Status::Complete(length) = status.map_err(invalid)? else { break };

            let mut response = Response::new(());
            let status = StatusCode::from_u16(parsed.code.unwrap_or_default()).map_err(invalid)?;
            *response.status_mut() = status;
            *response.headers_mut() = header_map(parsed.headers, unread)?;
            let is_http_1_1 = parsed.version == Some(1);
            unread.advance(length);
            if !status.is_informational() || status == StatusCode::SWITCHING_PROTOCOLS {
                return Self::frame(response, method, is_http_1_1).map(Some);
            }
        }
        Ok(None)
    }

    /// RFC 9112, section 6.3.
    fn frame(response: Response<()>, method: &Method, is_http_1_1: bool) -> io::Result<Self> {
        let (mut length, mut chunked, mut keeps_alive) = (None, false, is_http_1_1);
        for (name, value) in response.headers() {
            let value = value.as_bytes();
            match *name {
                CONTENT_LENGTH => {
                    let said = decimal(value).filter(|&said| length.is_none_or(|it| it == said));
                    length = Some(said.ok_or_else(|| invalid("bad Content-Length"))?);
                }
                TRANSFER_ENCODING if !is_http_1_1 => {}
                TRANSFER_ENCODING if !chunked && value.eq_ignore_ascii_case(b"chunked") => {
                    chunked = true;
                }
                // Go's client knows no other either.
                TRANSFER_ENCODING => return Err(invalid("unsupported Transfer-Encoding")),
                CONNECTION => {
                    let mut options = value.split(|&byte| byte == b',').map(<[u8]>::trim_ascii);
                    keeps_alive &= !options.any(|option| option.eq_ignore_ascii_case(b"close"));
                }
                _ => {}
            }
        }
        let status = response.status().as_u16();
        let leaves_http = status == 101 || *method == Method::CONNECT && status < 300;
        let framing = match length {
            _ if leaves_http || *method == Method::HEAD || matches!(status, 204 | 304) => {
                Framing::Length(0)
            }
            _ if chunked => Framing::ChunkSize,
            Some(length) => Framing::Length(length),
            None => Framing::UntilClose,
        };
        let is_ambiguous = chunked && length.is_some();
        keeps_alive &= !(leaves_http || is_ambiguous || framing == Framing::UntilClose);
        Ok(Self { response, framing, keeps_alive })
    }
}

/// What comes next in a body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Framing {
    /// So many bytes, and then the end.
    Length(u64),
    UntilClose,
    ChunkSize,
    /// So many bytes, and then a line break.
    Chunk(u64),
    Trailers,
}

impl Framing {
    pub(super) const ENDED: Self = Self::Length(0);

    pub(super) fn read(&mut self, unread: &mut Bytes) -> io::Result<Option<Frame<Bytes>>> {
        while !unread.is_empty() {
            match self {
                Self::Length(0) => break,
                Self::Chunk(0) => match unread.get(..2) {
                    None => break,
                    Some(b"\r\n") => {
                        unread.advance(2);
                        *self = Self::ChunkSize;
                    }
                    Some(_) => return Err(invalid("a chunk is longer than it says")),
                },
                Self::Length(left) | Self::Chunk(left) => {
                    let length = unread.len().min(usize::try_from(*left).unwrap_or(usize::MAX));
                    *left -= length as u64;
                    return Ok(Some(Frame::data(unread.split_to(length))));
                }
                Self::UntilClose => return Ok(Some(Frame::data(std::mem::take(unread)))),
                Self::ChunkSize => {
                    let size = httparse::parse_chunk_size(unread).ok();
                    let size = size.filter(|_| unread[0].is_ascii_hexdigit());
                    let size = size.ok_or_else(|| invalid("bad chunk size"))?;
                    let Status::Complete((length, size)) = size else { break };
                    unread.advance(length);
                    *self = if size == 0 { Self::Trailers } else { Self::Chunk(size) };
                }
                Self::Trailers => {
                    let mut fields = [httparse::EMPTY_HEADER; MAX_FIELDS];
                    let parsed = httparse::parse_headers(unread, &mut fields).map_err(invalid)?;
                    let Status::Complete((length, fields)) = parsed else { break };
                    let trailers = header_map(fields, unread)?;
                    unread.advance(length);
                    *self = Self::ENDED;
                    return Ok((!trailers.is_empty()).then(|| Frame::trailers(trailers)));
                }
            }
        }
        Ok(None)
    }
}

/// As many as hyper takes in a request.
const MAX_FIELDS: usize = 100;

fn header_map(fields: &[httparse::Header], text: &Bytes) -> io::Result<HeaderMap> {
    let mut map = HeaderMap::with_capacity(fields.len());
    for field in fields {
        let name = HeaderName::from_bytes(field.name.as_bytes()).map_err(invalid)?;
        let value = HeaderValue::from_maybe_shared(text.slice_ref(field.value));
        map.append(name, value.or_else(|_| unfolded(field.value).try_into()).map_err(invalid)?);
    }
    Ok(map)
}

fn unfolded(value: &[u8]) -> Vec<u8> {
    let lines: Vec<_> = value.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).collect();
    lines.join(&b' ')
}

fn decimal(digits: &[u8]) -> Option<u64> {
    let append = |number: u64, &digit: &u8| {
        number.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)?.into())
    };
    digits.iter().try_fold(0, append).filter(|_| !digits.is_empty())
}

/// No cause quotes the response.
pub(super) fn invalid(cause: impl Into<crate::proxy::wire::BoxError>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// What `text` reads as when it arrives `step` bytes at a time.
    fn read(method: Method, text: &[u8], step: usize) -> String {
        let (mut unread, mut head, mut body) = (Bytes::new(), None, String::new());
        for piece in text.chunks(step) {
            unread = [&unread, piece].concat().into();
            if head.is_none() {
                let Ok(read) = Head::read(&mut unread, &method) else { return "error".into() };
                head = read;
            }
            while let Some(Head { framing, .. }) = &mut head {
                match framing.read(&mut unread).map(|frame| frame.map(Frame::into_data)) {
                    Ok(Some(Ok(data))) => body.extend(data.iter().map(|&byte| char::from(byte))),
                    Ok(Some(Err(other))) => body += &format!("{:?}", other.trailers_ref().unwrap()),
                    Ok(None) => break,
                    Err(_) => return "error".into(),
                }
            }
        }
        let Some(Head { response, framing, keeps_alive }) = head else { return "waits".into() };
        let end = match (framing, keeps_alive) {
            (Framing::ENDED, true) => "reuse",
            (Framing::ENDED | Framing::UntilClose, _) => "close",
            _ => "waits",
        };
        format!("{} [{body}] {end}", response.status().as_u16())
    }

    const CASES: &[(&str, &str)] = &[
        ("HTTP/1.1 200 OK|Content-Length: 2||ab", "200 [ab] reuse"),
        ("HTTP/1.1 200|content-length: 2|content-length: 2|x:||abcd", "200 [ab] reuse"),
        ("HTTP/1.1 200 OK|content-length: 3||ab", "200 [ab] waits"),
        ("HTTP/1.1 200 OK|content-length: 0|connection: x, Close||", "200 [] close"),
        ("HTTP/1.0 200 OK|content-length: 2||ab", "200 [ab] close"),
        ("HTTP/1.1 200 OK||ab", "200 [ab] close"),
        ("HTTP/1.0 200 OK|transfer-encoding: chunked||ab", "200 [ab] close"),
        ("HTTP/1.1  200 OK|x: a| b|y : c|z z: d|content-length: 2||ab", "200 [ab] reuse"),
        ("HTTP/1.1 100 Continue||HTTP/1.1 103 Hints|a: b||HTTP/1.1 204 Empty||", "204 [] reuse"),
        ("HTTP/1.1 304 Same|content-length: 9||", "304 [] reuse"),
        ("HTTP/1.1 101 Switch||ab", "101 [] close"),
        (
            "HTTP/1.1 200 OK|transfer-encoding: Chunked||1;a=b|a|A|0123456789|0||",
            "200 [a0123456789] reuse",
        ),
        (
            "HTTP/1.1 200 OK|transfer-encoding: chunked||1|a|0|sum: 1||",
            r#"200 [a{"sum": "1"}] reuse"#,
        ),
        ("HTTP/1.1 200 OK|transfer-encoding: chunked|content-length: 9||1|a|0||", "200 [a] close"),
        ("HTTP/1.1 200 OK|transfer-encoding: chunked||1|a|0|", "200 [a] waits"),
        ("HTTP/1.1 200 OK|transfer-encoding: chunked||1|ab|0||", "error"),
        ("HTTP/1.1 200 OK|transfer-encoding: chunked||||", "error"),
        ("HTTP/1.1 200 OK|transfer-encoding: chunked||10000000000000000|", "error"),
        ("HTTP/1.1 200 OK|transfer-encoding: gzip, chunked||", "error"),
        ("HTTP/1.1 200 OK|content-length: 1|content-length: 2||", "error"),
        ("HTTP/1.1 200 OK|content-length: +1||", "error"),
        ("HTTP/1.1 200 OK|content-length:||", "error"),
        ("HTTP/1.1 200 OK|content-length: 18446744073709551616||", "error"),
        ("HTTP/1.1 099 Low||", "error"),
        ("SSH-2.0||", "error"),
        ("HTTP/1.1 200 OK|", "waits"),
    ];

    #[test]
    fn framing_is_the_same_wherever_the_bytes_are_cut() {
        for (text, expected) in CASES {
            let text = text.replace('|', "\r\n");
            for step in 1..=text.len() {
                assert_eq!(
                    read(Method::GET, text.as_bytes(), step),
                    *expected,
                    "{text:?} by {step}"
                );
            }
        }
    }

    #[test]
    fn the_method_can_rule_a_body_out() {
        let text = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n";
        assert_eq!(read(Method::HEAD, text, 99), "200 [] reuse");
        assert_eq!(read(Method::CONNECT, text, 99), "200 [] close");
    }

    proptest! {
        #[test]
        fn a_damaged_response_reads_the_same_whole_or_in_pieces(
            case in prop::sample::select(CASES),
            edits in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4),
            step in 1..20usize,
        ) {
            let mut text = case.0.replace('|', "\r\n").into_bytes();
            for (place, byte) in edits {
                *place.get_mut(&mut text) = byte;
            }
            prop_assert_eq!(read(Method::GET, &text, step), read(Method::GET, &text, text.len()));
        }
    }
}
