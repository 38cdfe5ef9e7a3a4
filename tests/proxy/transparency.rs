//! Apart from the hidden fields and the patch, neither side can tell that the proxy is there.

use http::Response;
use http_body_util::BodyExt;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::*;

#[tokio::test]
async fn every_corpus_review_arrives_whole_but_for_managed_fields() {
    let webhook = Webhook::new(Call::allow);
    let proxy = Proxy::start(&webhook, &[]).await;
    let mut client = proxy.connect().await;
    assert!(corpus_names().len() >= 14);
    for name in corpus_names() {
        let review = corpus(&name);
        let answer = client.review(&review).await;
        let call = webhook.take_call();

        let mut expected = parse(&review);
        for object in ["object", "oldObject"] {
            if let Some(metadata) = expected.pointer_mut(&format!("/request/{object}/metadata")) {
                metadata.as_object_mut().unwrap().remove("managedFields");
            }
        }
        assert!(parse(&call.body) == expected, "{name}");
        let mut original = review.iter();
        assert!(call.body.iter().all(|byte| original.any(|other| other == byte)), "{name} changed");
        assert_eq!(call.head.headers["content-length"], call.body.len().to_string(), "{name}");
        assert_eq!(answer.text(), call.answer(json!({"allowed": true})), "{name}");
        assert_eq!(call.connection, 0, "{name} did not use the pooled connection");
    }
    assert_eq!(proxy.metric("passthrough_total").await, 0.0);
}

#[tokio::test]
async fn with_nothing_to_hide_every_byte_arrives() {
    let webhook = Webhook::new(Call::allow);
    let proxy = Proxy::start(&webhook, &["--managed-fields=keep"]).await;
    for name in corpus_names() {
        proxy.review(&corpus(&name)).await;
        assert!(webhook.take_call().body == corpus(&name), "{name}");
    }
}

#[tokio::test]
async fn the_target_and_end_to_end_headers_cross_and_hop_by_hop_ones_do_not() {
    const HOP_BY_HOP: [(&str, &str); 5] = [
        ("connection", "x-private"),
        ("x-private", "1"),
        ("keep-alive", "timeout=5"),
        ("proxy-authorization", "Basic AAAA"),
        ("te", "trailers"),
    ];
    const END_TO_END: [(&str, &str); 6] = [
        ("authorization", "Bearer abc"),
        ("traceparent", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"),
        ("accept", "application/json, */*"),
        ("accept-encoding", "gzip"),
        ("x-twice", "1"),
        ("x-twice", "2"),
    ];
    let all = || HOP_BY_HOP.into_iter().chain(END_TO_END);
    let webhook = Webhook::new(move |call| {
        let reply = reply(200, call.careless_answer());
        all().fold(reply, |reply, (name, value)| with_header(reply, name, value))
    });
    let proxy = Proxy::start(&webhook, &[]).await;

    let target = "//mutate/../a%2Fb;c?timeout=60s&x=%20+&x";
    let mut request = post(target, whole(pod()));
    for (name, value) in all() {
        request.headers_mut().append(name, value.parse().unwrap());
    }
    let answer = proxy.connect().await.send(request).await;
    let call = webhook.take_call();

    assert_eq!(call.head.uri, target);
    assert_eq!(call.head.headers["host"], "localhost");
    assert_eq!(answer.patch(), rename());
    for (headers, own) in [(&call.head.headers, "host"), (&answer.headers, "date")] {
        assert_eq!(headers["content-type"], "application/json");
        let framing = ["content-type", "content-length", own];
        let others = headers.iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap()));
        let mut others: Vec<_> = others.filter(|(name, _)| !framing.contains(name)).collect();
        let mut expected = END_TO_END;
        others.sort_unstable();
        expected.sort_unstable();
        assert_eq!(others, expected);
    }
}

#[tokio::test]
async fn only_the_patch_of_a_reply_is_rewritten() {
    const BEFORE: &str = "{ \"kind\":\"AdmissionReview\", \"future\": 1.10,\n\"response\": {";
    const KEPT: &str =
        r#""uid": "u-1","allowed":true,"warnings":["\u003c"],"auditAnnotations":{"n":"1e3"}"#;
    const AFTER: &str = "}, \"apiVersion\":\"admission.k8s.io/v1\"}\n";
    let webhook = Webhook::new(|call| {
        let patch = parse(call.careless_answer().as_bytes())["response"]["patch"].take();
        reply(200, format!(r#"{BEFORE}"patch":{patch},"patchType":"JSONPatch",{KEPT}{AFTER}"#))
    });
    let answer = Proxy::start(&webhook, &[]).await.review(&widget(1)).await;
    assert_eq!(answer.patch(), rename());
    assert!(answer.text().starts_with(&format!("{BEFORE}{KEPT}")), "{}", answer.text());
    assert!(answer.text().ends_with(AFTER));
}

#[tokio::test]
async fn denials_and_http_errors_are_relayed_as_they_are() {
    let webhook = Webhook::new(|call| match call.head.uri.path()[1..].parse().unwrap() {
        200 => call.deny(),
        status => with_header(reply(status, "<b>busy</b>"), "retry-after", "1"),
    });
    let proxy = Proxy::start(&webhook, &[]).await;
    let denial = proxy.post("/200", pod()).await;
    let expected = json!({"allowed": false, "status": {"message": "no"}});
    assert_eq!(denial.text(), webhook.take_call().answer(expected));
    for status in [207, 400, 403, 404, 413, 429, 500, 503] {
        let answer = proxy.post(&format!("/{status}"), pod()).await;
        assert_eq!((answer.status, answer.text()), (status, "<b>busy</b>"));
        assert_eq!(answer.headers["retry-after"], "1");
        webhook.take_call();
    }
}

#[tokio::test]
async fn a_v1beta1_reply_needs_no_envelope() {
    let webhook = Webhook::new(|call| {
        let patch = parse(call.careless_answer().as_bytes())["response"]["patch"].take();
        reply(200, json!({"response": {"allowed": true, "patch": patch}}).to_string())
    });
    let proxy = Proxy::start(&webhook, &[]).await;
    assert_eq!(proxy.review(&corpus("pod-create-v1beta1")).await.patch(), rename());
}

#[tokio::test]
async fn what_is_not_a_review_streams_through_untouched() {
    let webhook = Webhook::new(|call| reply(202, call.body.clone()));
    let proxy = Proxy::start(&webhook, &[]).await;
    let text = String::from_utf8(pod().into()).unwrap();
    let conversion = Bytes::from(text.replacen("AdmissionReview", "ConversionReview", 1));
    let mut client = proxy.connect().await;
    for (method, body) in [
        ("POST", conversion),
        ("PUT", pod()),
        ("GET", Bytes::new()),
        ("GET", pod()),
        ("POST", Bytes::new()),
        ("POST", gzip(&pod()).into()),
        ("PURGE", Bytes::from_static(b"\xff\x00")),
    ] {
        for sent in [whole(body.clone()), chunked(body.clone(), 1000)] {
            let request = request(method, "/other?a=b");
            let request = match http_body::Body::size_hint(&sent).exact() {
                Some(_) => request,
                None => request.header("transfer-encoding", "chunked"),
            };
            let answer = client.send(request.body(sent).unwrap()).await;
            let call = webhook.take_call();
            assert_eq!((call.head.method.as_str(), &call.body), (method, &body));
            assert_eq!((answer.status, &answer.body), (202, &body));
        }
    }
    assert_eq!(proxy.metric("passthrough_total").await, 14.0);
}

#[tokio::test]
async fn head_keeps_the_length_of_the_body_that_it_does_not_get() {
    let webhook = Webhook::new(|_| reply(200, "12345"));
    let proxy = Proxy::start(&webhook, &[]).await;
    let mut client = proxy.connect().await;
    for (method, body) in [("HEAD", ""), ("GET", "12345")] {
        let answer = client.send(request(method, "/healthz").body(whole("")).unwrap()).await;
        assert_eq!(answer.headers["content-length"], "5");
        assert_eq!(answer.text(), body);
    }
}

#[tokio::test]
async fn a_chunked_review_is_trimmed_and_sent_with_a_length() {
    let webhook = Webhook::new(|call| Response::new(chunked(call.careless_answer().into(), 7)));
    let proxy = Proxy::start(&webhook, &[]).await;
    for (review, step) in [(pod(), 3), (corpus("pod-create-200k"), 5000)] {
        let answer = proxy.connect().await.send(post("/", chunked(review, step))).await;
        assert_eq!(answer.patch(), rename());
        let call = webhook.take_call();
        assert!(!call.sees_managed_fields());
        assert_eq!(call.head.headers["content-length"], call.body.len().to_string());
    }
}

#[tokio::test]
async fn other_traffic_is_not_held_until_it_ends() {
    let (sender, body) = streamed();
    let body = std::sync::Mutex::new(Some(body));
    let webhook = Webhook::new(move |_| Response::new(body.lock().unwrap().take().unwrap()));
    let proxy = Proxy::start(&webhook, &[]).await;
    let watch = request("GET", "/watch").body(whole("")).unwrap();
    let mut events = proxy.connect().await.begin(watch).await.unwrap().into_body();
    for event in ["one", "two"] {
        sender.send(event.into()).await.unwrap();
        assert_eq!(patiently(events.frame()).await.unwrap().unwrap().into_data().unwrap(), event);
    }
}

#[tokio::test]
async fn an_upgraded_connection_becomes_a_tunnel() {
    let webhook = Webhook::down().accepting(async |mut stream, _| {
        assert!(read_head(&mut stream).await.unwrap().contains("upgrade: echo"));
        let switch =
            "HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: echo\r\n\r\n";
        stream.write_all(switch.as_bytes()).await.unwrap();
        let (mut from, mut to) = stream.split();
        let _ = tokio::io::copy(&mut from, &mut to).await;
    });
    let proxy = Proxy::start(&webhook, &[]).await;
    let ask = request("GET", "/").header("connection", "upgrade").header("upgrade", "echo");
    let switched = proxy.connect().await.begin(ask.body(whole("")).unwrap()).await.unwrap();
    let mut tunnel = TokioIo::new(hyper::upgrade::on(switched).await.unwrap());
    tunnel.write_u32(42).await.unwrap();
    tunnel.flush().await.unwrap();
    assert_eq!(patiently(tunnel.read_u32()).await.unwrap(), 42);
}

/// `Proxy` also checks, when it is dropped, that nothing panicked.
#[tokio::test]
async fn a_malformed_body_is_the_webhooks_to_refuse() {
    let webhook = Webhook::new(|_| reply(400, "bad"));
    let proxy = Proxy::start(&webhook, &[]).await;
    let mut client = proxy.connect().await;
    let review = widget(r#"{"a":"\"}"}"#);

    let mut bodies: Vec<_> = (0..review.len()).map(|end| review.slice(..end)).collect();
    bodies.extend(["null", "[]", "\u{feff}{}", "{\"kind\":1}"].map(Bytes::from));
    bodies.extend(["[", "{\"a\":", "\"", "\\"].map(|text| text.repeat(100_000).into()));
    bodies.push([&review[..], b"x"].concat().into());
    for body in bodies {
        assert_eq!(client.review(&body).await.text(), "bad");
        assert_eq!(webhook.take_call().body, body);
    }

    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let mut body = review.to_vec();
        for _ in 0..random.usize(1..4) {
            body[random.usize(..review.len())] = *random.choice(b"\"\\{}[],:\x00\xff u").unwrap();
        }
        assert_eq!(client.review(&body.into()).await.text(), "bad");
        webhook.take_call();
    }
}
