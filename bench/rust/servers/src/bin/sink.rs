//! The instant upstream: reads a review to its end, parses nothing but the uid, and allows it.
//! On `/label` it also sends the patch that a labeller would.

use http_body_util::BodyExt;
use hyper::Request;
use hyper::body::Incoming;
use servers::Result;

/// kube-apiserver puts the request's uid within this many bytes of the start.
const HEAD: usize = 256;
const LABEL: &str =
    r#"[{"op":"add","path":"/metadata/labels/hooktrim.test~1mutated","value":"true"}]"#;

#[tokio::main]
async fn main() -> Result<()> {
    servers::serve(allow).await
}

async fn allow(request: Request<Incoming>) -> Result<Vec<u8>> {
    let patch = match request.uri().path() {
        // The server takes an array of byte values as well as base64.
        "/label" => format!(r#","patchType":"JSONPatch","patch":{:?}"#, LABEL.as_bytes()),
        _ => String::new(),
    };
    let mut body = request.into_body();
    let mut head = Vec::with_capacity(HEAD);
    while let Some(frame) = body.frame().await {
        if let Some(data) = frame?.data_ref() {
            head.extend_from_slice(&data[..data.len().min(HEAD - head.len())]);
        }
    }
    let (version, uid) =
        (string_after(&head, r#""apiVersion":""#)?, string_after(&head, r#""uid":""#)?);
    let response = format!(r#"{{"uid":"{uid}","allowed":true{patch}}}"#);
    Ok(format!(r#"{{"kind":"AdmissionReview","apiVersion":"{version}","response":{response}}}"#)
        .into_bytes())
}

fn string_after<'a>(head: &'a [u8], marker: &str) -> Result<&'a str> {
    let start = memchr::memmem::find(head, marker.as_bytes()).ok_or("not a review")? + marker.len();
    let length = memchr::memchr(b'"', &head[start..]).ok_or("not a review")?;
    Ok(std::str::from_utf8(&head[start..start + length])?)
}
