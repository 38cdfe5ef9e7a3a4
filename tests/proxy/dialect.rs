//! Patches whose fate on a real kube-apiserver is recorded end the same through the proxy.

use crate::support::*;

#[tokio::test]
async fn every_recorded_case_ends_the_same() {
    let dialect = parse(&std::fs::read(data("patch-dialect.json")).unwrap());
    let cases = dialect["cases"].as_array().unwrap().clone();
    assert_eq!(cases.len(), 55);
    let patches: Vec<_> = cases.iter().map(|case| case["patch"].clone()).collect();
    let webhook = Webhook::new(move |call| {
        let number: usize = call.head.uri.path()[1..].parse().unwrap();
        call.patch(patches[number].as_str().unwrap())
    });
    let proxy = Proxy::start(&webhook, &[]).await;
    let review = widget(&dialect["spec"]);
    let original = parse(&review)["request"]["object"].take();

    for (number, case) in cases.iter().enumerate() {
        let name = case["name"].as_str().unwrap();
        let sent = proxy.post(&format!("/{number}"), review.clone()).await.patch_text();
        let last_call = webhook.take_calls().pop().unwrap();
        let is_relayed = sent.as_deref() == case["patch"].as_str().map(str::as_bytes);
        if case.get("error").is_some() {
            // The same patch on the same object makes the server say the same.
            assert!(is_relayed && last_call.body == review, "{name}");
            continue;
        }
        let ownership_is_saved = matches!(name, "replace metadata" | "replace the root");
        let keeps_managed_fields = case["keepsManagedFields"] == true || ownership_is_saved;
        if is_relayed {
            assert!(!ownership_is_saved, "{name}");
            continue;
        }
        // What the proxy writes is plain RFC 6902, so another library can be the judge.
        let mut object = original.clone();
        if let Some(sent) = sent {
            let ops: json_patch::Patch = serde_json::from_slice(&sent).expect(name);
            json_patch::patch(&mut object, &ops).expect(name);
        }
        assert_eq!(object["spec"], case["spec"], "{name}");
        let kept = object["metadata"]["managedFields"] == original["metadata"]["managedFields"];
        assert_eq!(kept, keeps_managed_fields, "{name}");
    }
}
