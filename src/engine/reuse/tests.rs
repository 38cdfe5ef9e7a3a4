//! Questions and templates, on the bursts of a real controller manager.

use std::collections::HashSet;
use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::engine::review::{Reply, Review, View};
use crate::engine::rules::{ManagedFields, Rules};

fn burst(name: &str) -> Vec<String> {
    let path = format!("{}/tests/data/bursts/{name}.jsonl.gz", env!("CARGO_MANIFEST_DIR"));
    let mut text = String::new();
    flate2::read::GzDecoder::new(std::fs::File::open(path).unwrap())
        .read_to_string(&mut text)
        .unwrap();
    text.lines().map(str::to_owned).collect()
}

fn read(text: impl Into<Vec<u8>>, managed_fields: ManagedFields) -> Option<Review> {
    let rules = Arc::new(Rules::default().with_managed_fields(managed_fields));
    Review::read(text.into().into(), |_| &rules).ok()
}

fn question(text: &str) -> Question {
    Question::of(&read(text, ManagedFields::Owners).unwrap(), View::Trimmed, &[]).unwrap()
}

fn distinct_questions(reviews: &[String]) -> usize {
    reviews.iter().map(|text| question(text).digest).collect::<HashSet<_>>().len()
}

#[test]
fn the_pods_of_a_replica_set_or_a_job_are_one_question_and_those_of_a_stateful_set_are_not() {
    for (controller, questions) in [("replicaset", 1), ("job", 1), ("statefulset", 20)] {
        for phase in ["mutating", "validating"] {
            assert_eq!(
                distinct_questions(&burst(&format!("{controller}-{phase}"))),
                questions,
                "{controller} {phase}"
            );
        }
    }
}

#[test]
fn a_value_counts_unless_the_server_made_it_up() {
    let token = "kube-api-access-";
    for (phase, from, to, questions) in [
        (
            "mutating",
            "system:serviceaccount:kube-system:replicaset-controller",
            "system:kube-controller-manager",
            1,
        ),
        ("mutating", "kube-system:replicaset-controller", "default:replicaset-controller", 20),
        ("mutating", r#""operation":"CREATE""#, r#""operation":"UPDATE""#, 20),
        (
            "mutating",
            r#""operation":"CREATE""#,
            r#""subResource":"binding","operation":"CREATE""#,
            20,
        ),
        ("mutating", "serviceAccountToken", "secret", 20),
        // Row 52: OpenShift's fourth source.
        (
            "mutating",
            r#""metadata.namespace"}}]}}"#,
            r#""metadata.namespace"}}]}},{"configMap":{"name":"openshift-service-ca.crt"}}"#,
            1,
        ),
        ("mutating", r#""volumes":["#, r#""volumes":[{"name":"kube-api-access-bcdfg"},"#, 20),
        ("mutating", token, "kube-api-access-x", 20),
        ("validating", r#""generateName":"replicaset"#, r#""generateName":"other"#, 20),
    ] {
        let reviews = burst(&format!("replicaset-{phase}"));
        assert!(reviews[0].contains(from), "{from}");
        let edited: Vec<_> = reviews.iter().map(|text| text.replace(from, to)).collect();
        assert_eq!(distinct_questions(&edited), questions, "{to}");
    }

    let quoting_its_volume = burst("replicaset-mutating").into_iter().map(|text| {
        let name = &text[text.find(token).unwrap()..][..token.len() + 5];
        text.replace(r#""labels":{"#, &format!(r#""labels":{{"volume":"{name}","#))
    });
    assert_eq!(distinct_questions(&quoting_its_volume.collect::<Vec<_>>()), 20);
}

#[test]
fn credentials_and_large_reviews_are_no_question() {
    let pod = &burst("job-mutating")[0];
    let large =
        pod.replace(r#""labels":{"#, &format!(r#""labels":{{"a":"{}","#, "a".repeat(64_000)));
    let kinds = ["Secret", "TokenRequest", "TokenReview", ""]
        .map(|kind| pod.replace(r#""Pod""#, &format!("{kind:?}")));
    for text in kinds.into_iter().chain([large]) {
        assert!(
            Question::of(&read(text, ManagedFields::Drop).unwrap(), View::Trimmed, &[]).is_err()
        );
    }
}

#[test]
fn parts_of_the_context_cannot_run_into_each_other() {
    let review = read(burst("job-mutating").remove(0), ManagedFields::Drop).unwrap();
    let contexts: [&[&[u8]]; 4] = [&[b"ab", b"c"], &[b"a", b"bc"], &[b"abc"], &[b"abc", b""]];
    let digests =
        contexts.map(|context| Question::of(&review, View::Trimmed, context).unwrap().digest);
    assert_eq!(HashSet::from(digests).len(), 4);
}

/// The review as a tree without the made-up values, found without the code under test.
fn without_made_up(text: &[u8]) -> Option<Value> {
    let mut review: Value = serde_json::from_slice(text).ok()?;
    let pod = "/request/object";
    let mut places = ["uid", "name"].map(|name| format!("/request/{name}")).to_vec();
    let metadata = ["name", "uid", "creationTimestamp", "managedFields/0/time"];
    places.extend(metadata.map(|name| format!("{pod}/metadata/{name}")));
    let volumes = ["volumes/1", "containers/0/volumeMounts/1", "containers/1/volumeMounts/1"];
    places.extend(volumes.map(|place| format!("{pod}/spec/{place}/name")));
    for place in places {
        review.pointer_mut(&place)?.take();
    }
    Some(review)
}

#[test]
fn every_visible_byte_counts_but_those_of_made_up_values() {
    let original = burst("replicaset-validating").remove(0);
    let trimmed = read(original, ManagedFields::Owners).unwrap().trimmed().concat();
    let digest = |text: &[u8]| {
        Some(Question::of(&read(text, ManagedFields::Owners)?, View::Trimmed, &[]).ok()?.digest)
    };
    let (asked, meant) = (digest(&trimmed).unwrap(), without_made_up(&trimmed).unwrap());
    let check = |at: usize, byte: u8| {
        let mut changed = trimmed.clone();
        changed[at] = byte;
        let is_same = byte != trimmed[at] && digest(&changed) == Some(asked);
        // A damaged uid is still the request's own uid, to be echoed.
        let is_uid =
            trimmed[at.saturating_sub(54)..at].windows(18).any(|it| it == br#""request":{"uid":""#);
        assert!(
            !is_same || is_uid || without_made_up(&changed).as_ref() == Some(&meant),
            "byte {at} as {byte}"
        );
        is_same
    };
    let set_aside = (0..trimmed.len()).filter(|&at| check(at, trimmed[at] ^ 1)).count();
    assert!((36..120).contains(&set_aside), "{set_aside}");
    proptest!(ProptestConfig::with_cases(2000), |(at in 0..trimmed.len(), byte: u8)| { check(at, byte); });
}

#[test]
fn a_template_quotes_each_request_its_own_values() {
    let reviews = burst("replicaset-validating");
    let answer = |text: &str| {
        let request = &serde_json::from_str::<Value>(text).unwrap()["request"];
        let metadata = &request["object"]["metadata"];
        let patch = json!([
            metadata["uid"],
            metadata["creationTimestamp"],
            request["object"]["spec"]["volumes"][1]["name"]
        ]);
        let fields =
            format!(r#""allowed":true,"warnings":[{},{}],"#, request["name"], request["uid"]);
        let review = read(text, ManagedFields::Drop).unwrap();
        (Reply::write(review.facts(), fields.as_bytes(), patch.to_string().as_bytes()), review)
    };
    let made_up = |review: &Review| Question::of(review, View::Trimmed, &[]).unwrap().made_up;
    let (reply, first) = answer(&reviews[0]);
    let template = Template { reply, made_up: made_up(&first) };
    for text in &reviews {
        let (expected, review) = answer(text);
        assert_eq!(template.fill(review.facts(), &made_up(&review)).unwrap().reply, expected);
    }
}

#[test]
fn a_time_that_stood_for_two_values_cannot_be_swapped_for_two() {
    let times = |texts: [&str; 2]| {
        texts.map(|text| MadeUp { kind: made_up::Kind::Time, text: text.into() }).to_vec()
    };
    let facts = Default::default();
    let reply =
        |text: &str| Reply::write(&facts, format!(r#""warnings":["{text}"],"#).as_bytes(), b"");
    let fill = |text, old, new| {
        Template { reply: reply(text), made_up: times(old) }
            .fill(&facts, &times(new))
            .map(|it| it.reply)
    };
    assert_eq!(fill("T1", ["T1", "T1"], ["T2", "T3"]), None);
    assert_eq!(fill("T1", ["T1", "T1"], ["T1", "T3"]), None);
    assert_eq!(fill("T1", ["T1", "T1"], ["T2", "T2"]), Some(reply("T2")));
    assert_eq!(fill("T1 T2", ["T1", "T2"], ["T2", "T3"]), Some(reply("T2 T3")));
}

#[test]
fn the_current_time_is_spotted_in_its_usual_forms() {
    let now = humantime::parse_rfc3339("2031-03-04T05:06:07Z").unwrap();
    let spotted =
        |text: &str| clock::holds_current_time(text.as_bytes(), now - Duration::from_secs(1)..=now);
    for text in [
        "2031-03-04T05:06:07Z",
        "2031-03-03 21:06:06.5 -0800 PST",
        "2031-03-04T05-06",
        "run-20310304050607",
        "Tue, 04 Mar 2031 05:06:07 GMT",
        "10:36:07",
        "050607",
        "310304050607",
        "03/04/2031 05:06",
        "04.03.2031",
        "expires 2032-03-03T05:06:07Z",
        "1930367167",
        "1930367167123456789",
    ] {
        assert!(spotted(text), "{text}");
    }
    for text in ["2019-07-01T10:00:00Z", "proxy:v2031.3.4", "10.0.0.1", "1000660000 2147483647"] {
        assert!(!spotted(text), "{text}");
    }
}
