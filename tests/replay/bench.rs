use std::collections::HashSet;
use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use serde_json::{Value, json};

use crate::webhook::{Answer, Webhook, allow, deny, label, patch, reply, status};
use crate::{Run, corpus, hooktrim};

/// A run of a fixed number of requests, with a timeout that a loaded machine does not reach.
fn bench(webhook: &Webhook, rest: &str) -> Run {
    hooktrim(&format!("bench --url {} --warmup 0s --timeout 100s {rest}", webhook.url), &[])
}

fn first_target(run: &Run) -> Value {
    run.json()["results"][0]["targets"][0].take()
}

#[test]
fn every_request_is_a_dry_run_with_a_fresh_uid() {
    let webhook = Webhook::start(|request| label(request, "yes"));
    let run = bench(&webhook, "--json --requests 25 --connections 4 pod-create.json").exits(0);

    let calls = webhook.calls();
    assert_eq!(calls.iter().map(|call| &call.uid).collect::<HashSet<_>>().len(), 25);
    assert!(calls.iter().all(|call| call.dry_run && call.uri == "/mutate?timeout=100s"));
    assert_eq!(run.json()["results"][0]["request_bytes"], calls[0].bytes);
    let target = first_target(&run);
    assert_eq!(
        [&target["requests"], &target["errors"], &target["patch_ops"]],
        [&json!(25), &json!(0), &json!(1.0)]
    );
    let latencies = ["min", "p50", "p90", "p99", "p99.9", "max"]
        .map(|at| target["latency_ms"][at].as_f64().unwrap());
    assert!(latencies[0] > 0.0 && latencies.is_sorted(), "{latencies:?}");
}

#[test]
fn a_timed_run_accounts_for_every_request_that_it_sent() {
    let webhook = Webhook::start(|request| deny(request, "no"));
    let line = format!(
        "bench --json --url {} --duration 200ms --timeout 100s pod-eviction.json",
        webhook.url
    );
    let target = first_target(&hooktrim(&line, &[]).exits(0));

    let [measured, warmup] =
        ["requests", "warmup_requests"].map(|count| target[count].as_u64().unwrap());
    assert!(measured > 0 && warmup > 0);
    assert_eq!(measured + warmup, webhook.calls().len() as u64);
    assert_eq!(target["denied"], measured);
}

#[test]
fn an_answer_that_the_api_server_would_not_take_is_a_failure_and_has_no_latency() {
    type Fault = (fn(&Value) -> Answer, &'static str);
    let faults: [Fault; 6] = [
        (|_| status(503), "HTTP 503"),
        (|_| status(200), "cannot be read"),
        (|_| reply(json!({"uid": "another", "allowed": true})), "would refuse"),
        (
            |_| reply(json!({"uid": corpus("pod-create.json")["request"]["uid"], "allowed": true})),
            "would refuse",
        ),
        (
            |request| {
                reply(json!({"uid": request["uid"], "allowed": true, "patchType": "JSONPatch"}))
            },
            "would refuse",
        ),
        (
            |request| patch(request, json!([{"op": "remove", "path": "/spec/absent/field"}])),
            "does not apply",
        ),
    ];
    for (fault, cause) in faults {
        let run = bench(&Webhook::start(fault), "--json --requests 3 pod-create.json").exits(1);
        let target = first_target(&run.says("3 of 3 requests failed").says(cause));
        assert_eq!(
            (&target["requests"], &target["latency_ms"]),
            (&json!(0), &Value::Null),
            "{cause}"
        );
    }
}

#[test]
fn one_bad_answer_among_good_ones_is_found_and_withholds_the_ratio() {
    let count = AtomicUsize::new(0);
    let bad = json!([{"op": "remove", "path": "/absent/field"}]);
    let flaky = Webhook::start(move |request| match count.fetch_add(1, SeqCst) {
        7 => patch(request, bad.clone()),
        _ => label(request, "yes"),
    });
    let steady = Webhook::start(|request| label(request, "yes"));
    let run = bench(&steady, &format!("--vs {} --json --requests 10 pod-create.json", flaky.url));
    let run = run.exits(1).says("1 of 10 requests failed");
    assert_eq!(run.json()["results"][0]["comparison"]["speedup"], Value::Null);
}

#[test]
fn a_late_answer_is_a_failure() {
    let webhook = Webhook::start(|request| {
        std::thread::sleep(Duration::from_secs(60));
        allow(request)
    });
    let line = format!(
        "bench --url {} --warmup 0s --timeout 1s --requests 1 pod-eviction.json",
        webhook.url
    );
    hooktrim(&line, &[]).exits(1).says("no answer within the timeout");
}

#[test]
fn a_fixed_rate_counts_the_time_spent_in_the_queue() {
    let webhook = Webhook::start(|request| {
        std::thread::sleep(Duration::from_millis(30));
        allow(request)
    });
    let run = bench(&webhook, "--json --rate 1000 --requests 10 --connections 1 pod-eviction.json")
        .exits(0);
    // The tenth was due after 9 ms, and cannot have been answered before 300 ms.
    assert!(first_target(&run)["latency_ms"]["max"].as_f64().unwrap() >= 290.0);
    assert_eq!(webhook.calls().len(), 10);
}

#[test]
fn a_fixed_rate_sends_as_many_as_fall_due() {
    let webhook = Webhook::start(allow);
    let target = first_target(
        &bench(&webhook, "--json --rate 100 --duration 300ms pod-eviction.json").exits(0),
    );
    assert_eq!(target["requests"], 30);
    assert!(target["throughput"].as_f64().unwrap() <= 100.0);
}

#[test]
fn a_gzipped_answer_is_read() {
    let webhook = Webhook::start(|request| {
        let response = json!({"uid": request["uid"], "allowed": true});
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(review.to_string().as_bytes()).unwrap();
        http::Response::builder()
            .header("content-encoding", "gzip")
            .body(gzip.finish().unwrap().into())
            .unwrap()
    });
    assert_eq!(
        first_target(&bench(&webhook, "--json --requests 3 pod-create.json").exits(0))["requests"],
        3
    );
}

#[test]
fn two_targets_are_compared_by_their_objects_and_not_their_patches() {
    let small = Webhook::start(|request| label(request, "yes"));
    let large = Webhook::start(|request| {
        let mut metadata = request["object"]["metadata"].clone();
        metadata["labels"]["seen"] = "yes".into();
        patch(request, json!([{"op": "replace", "path": "/metadata", "value": metadata}]))
    });
    let run =
        bench(&large, &format!("--vs {} --json --requests 20 pod-create.json", small.url)).exits(0);
    let comparison = &run.json()["results"][0]["comparison"];
    assert_eq!(
        (&comparison["same_object"], &comparison["speedup"]["rounds"]),
        (&json!(true), &json!(10))
    );
    let ratio =
        ["low", "value", "high"].map(|part| comparison["speedup"]["p50"][part].as_f64().unwrap());
    assert!(ratio.is_sorted(), "{ratio:?}");
    let [a, b] = [0, 1]
        .map(|n| run.json()["results"][0]["targets"][n]["latency_ms"]["p50"].as_f64().unwrap());
    assert!((ratio[1] / (a / b) - 1.0).abs() < 1e-6);

    let other = Webhook::start(|request| label(request, "s3cret"));
    let run = bench(&small, &format!("--vs {} --requests 2 pod-create.json", other.url));
    let run = run.exits(1).says("the results differ at /metadata/labels/seen");
    assert!(!(run.stdout + &run.stderr).contains("s3cret"));
}

#[test]
fn output_that_varies_by_itself_is_no_difference_unless_it_is_missing() {
    let stamping = || Webhook::start(|request| label(request, request["uid"].clone()));
    let (first, second, silent) = (stamping(), stamping(), Webhook::start(allow));
    let run =
        bench(&first, &format!("--vs {} --json --requests 4 pod-create.json", second.url)).exits(0);
    assert_eq!(run.json()["results"][0]["comparison"]["varying"], json!(["/metadata/labels/seen"]));

    bench(&first, &format!("--vs {} --requests 4 pod-create.json", silent.url))
        .exits(1)
        .says("/metadata/labels/seen");
}

#[test]
fn the_threshold_sets_the_exit_code() {
    let webhook = Webhook::start(|request| {
        std::thread::sleep(Duration::from_millis(5));
        allow(request)
    });
    bench(&webhook, "--requests 2 --threshold p99=1h pod-eviction.json").exits(0);
    bench(&webhook, "--requests 2 --threshold p50=1ms pod-eviction.json")
        .exits(1)
        .says("over the threshold of 1.00 ms");
}

#[test]
fn each_argument_is_one_result_and_a_directory_is_a_mix() {
    let directory = tempfile::tempdir().unwrap();
    for name in ["pod-eviction.json", "pod-delete.json"] {
        std::fs::write(directory.path().join(name), corpus(name).to_string()).unwrap();
    }
    std::fs::write(directory.path().join(".half-written.json"), "{").unwrap();
    let webhook = Webhook::start(allow);
    let line = format!(
        "bench --json --url {} --warmup 0s --requests 2 --generate pod:20k,40k --",
        webhook.url
    );
    let results = hooktrim(&line, &[directory.path()]).exits(0).json()["results"].take();

    assert_eq!([0, 1, 2].map(|n| results[n]["reviews"].as_u64().unwrap()), [2, 1, 1]);
    assert_eq!(results[2]["name"], "pod:40k");
    assert!(results[2]["request_bytes"].as_u64().unwrap().abs_diff(40_000) < 1_000);
    assert_eq!(webhook.calls().iter().map(|call| call.bytes).collect::<HashSet<_>>().len(), 4);
}

#[test]
fn a_manifest_is_sent_as_a_create() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "apiVersion: apps/v1\nkind: Deployment\nmetadata:\n  name: web\n")
        .unwrap();
    let webhook = Webhook::start(|request| {
        let resource = json!({"group": "apps", "version": "v1", "resource": "deployments"});
        let as_expected = request["resource"] == resource && request["operation"] == "CREATE";
        if as_expected && request["object"]["metadata"]["name"] == "web" {
            allow(request)
        } else {
            status(400)
        }
    });
    hooktrim(&format!("bench --url {} --warmup 0s --requests 1", webhook.url), &[file.path()])
        .exits(0);
}

#[test]
#[cfg(unix)]
fn names_stay_text_on_the_page_and_in_the_terminal() {
    let directory = tempfile::tempdir().unwrap();
    let [file, page] = ["<img src=x onerror=\"a()\">&\u{1b}[2J.json", "page.html"]
        .map(|it| directory.path().join(it));
    std::fs::write(&file, corpus("pod-create.json").to_string()).unwrap();
    let webhook = Webhook::start(allow);
    let line = format!("bench --url {0} --vs {0} --warmup 0s --requests 5 --html", webhook.url);
    let run = hooktrim(&line, &[&page, &file]).exits(0);

    assert!(
        run.stdout.contains("p99.9") && run.stdout.contains('█') && !run.stdout.contains('\u{1b}')
    );
    let page = std::fs::read_to_string(page).unwrap();
    assert!(
        page.contains("&lt;img src=x onerror=&quot;a()&quot;&gt;&amp;") && !page.contains("<img")
    );
    assert_eq!(page.matches("<svg").count(), 2);
    assert!(!page.contains("NaN"));
}

#[test]
fn bad_input_is_named_before_any_request_is_sent() {
    let webhook = Webhook::start(allow);
    for (arguments, cause) in [
        ("absent.json", "absent.json"),
        ("../patch-dialect.json", "neither an AdmissionReview nor a Kubernetes object"),
        ("--generate cube:1k", "pod, configmap, custom"),
        ("--generate pod:1GB", "64 MiB"),
        ("--threshold p42=1ms", "p99=20ms"),
        ("--rate 0", "requests a second"),
        ("--duration 0s", "above zero"),
        ("--html absent/page.html pod-create.json", "absent/page.html"),
        ("--vs ftp://127.0.0.1/ pod-create.json", "bad --vs"),
    ] {
        bench(&webhook, arguments).exits(2).says(cause);
    }
    let mistyped = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&mistyped, "apiVersion: admission.k8s.io/v1\nkind: admissionreview\n").unwrap();
    let run = hooktrim(&format!("bench --url {}", webhook.url), &[mistyped.path()]);
    run.exits(2).says("exactly AdmissionReview");
    assert!(webhook.calls().is_empty());
}

#[test]
fn a_target_that_is_down_stops_the_run_at_once() {
    // Bound and not listening: the port refuses connections, and no other test can take it.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}/", socket.local_addr().unwrap());
    hooktrim(&format!("bench --url {url} pod-create.json"), &[])
        .exits(2)
        .says(&url)
        .says("refused");
}

/// Twenty pods, named by their place in the file.
fn twenty_pods() -> tempfile::NamedTempFile {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    for place in 0..20 {
        let metadata = json!({"name": place.to_string()});
        writeln!(file, "{}", json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata}))
            .unwrap();
    }
    file
}

#[test]
fn a_comparison_says_how_many_reviews_it_left_out() {
    let (webhook, pods) = (Webhook::start(allow), twenty_pods());
    let compare = |flags: &str| {
        let line =
            format!("bench --url {0} --vs {0} --warmup 0s --timeout 100s {flags}", webhook.url);
        hooktrim(&line, &[pods.path()]).exits(0)
    };
    assert!(compare("-n 5").stdout.contains("That leaves out 15 reviews"));
    assert_eq!(compare("-n 5 --json").json()["results"][0]["comparison"]["not_compared"], 15);
    assert!(!compare("-n 20").stdout.contains("leaves out"));
}

#[test]
fn the_warm_up_does_not_change_which_reviews_are_measured() {
    let webhook =
        Webhook::start(
            |request| {
                if request["name"] == "0" { deny(request, "no") } else { allow(request) }
            },
        );
    let line = format!("bench --url {} --warmup 1ns --timeout 100s -n 1 --json", webhook.url);
    let target = first_target(&hooktrim(&line, &[twenty_pods().path()]).exits(0));
    assert_eq!([&target["warmup_requests"], &target["denied"]], [1, 1]);
}

#[test]
fn whole_and_trimmed_reviews_are_compared_on_one_url() {
    let webhook = Webhook::start(|request| label(request, "yes"));
    let run = bench(&webhook, "--vs-trimmed --json -n 4 pod-create.json").exits(0);
    let result = &run.json()["results"][0];
    let sizes = [&result["request_bytes"], &result["targets"][1]["trimmed_bytes"]]
        .map(|size| size.as_u64().unwrap() as usize);
    let calls = webhook.calls();
    assert!(sizes[1] < sizes[0]);
    assert_eq!(sizes.map(|size| calls.iter().filter(|call| call.bytes == size).count()), [4, 4]);
    let [a, b] = [0, 1].map(|n| result["targets"][n]["latency_ms"]["p50"].as_f64().unwrap());
    let saved = result["comparison"]["speedup"]["saved_ms"]["value"].as_f64().unwrap();
    assert!((saved - (a - b)).abs() < 1e-6);

    let text = bench(&webhook, "--vs-trimmed -n 4 pod-create.json").exits(0).stdout;
    assert!(text.find(" ms a call").unwrap() < text.find("Speed of B").unwrap(), "{text}");
    assert!(text.contains("the API server's own time"), "{text}");
    bench(&webhook, "--drop /spec pod-create.json").exits(2).says("--vs-trimmed");
}

#[test]
fn rules_that_change_the_result_are_found_with_no_proxy() {
    let webhook = Webhook::start(|request| label(request, request["object"]["spec"].is_null()));
    bench(&webhook, "--vs-trimmed --drop /spec -n 2 pod-create.json")
        .exits(1)
        .says("differ at /metadata/labels/seen");
}

#[test]
fn a_run_of_nothing_but_denials_says_so() {
    let says_so = |webhook| {
        let run = bench(&webhook, "--vs-trimmed -n 2 pod-create.json").exits(0);
        run.stdout.contains("Every review was denied")
    };
    assert!(says_so(Webhook::start(|request| deny(request, "no dry runs"))));
    assert!(!says_so(Webhook::start(allow)));
}

#[test]
fn variation_is_recognised_in_a_run_of_one_request_and_with_one_target() {
    let count = AtomicUsize::new(0);
    let webhook = Webhook::start(move |request| label(request, count.fetch_add(1, SeqCst) % 3));
    for flags in ["--vs-trimmed -n 1", "-n 2"] {
        let text = bench(&webhook, &format!("{flags} pod-create.json")).exits(0).stdout;
        assert!(text.contains("vary by themselves at /metadata/labels/seen"), "{text}");
    }
}

#[test]
fn a_verdict_that_varies_at_one_target_only_is_a_difference() {
    let count = AtomicUsize::new(0);
    let flaky = Webhook::start(move |request| match count.fetch_add(1, SeqCst) {
        2 => deny(request, "no"),
        _ => allow(request),
    });
    bench(&Webhook::start(allow), &format!("--vs {} -n 4 pod-create.json", flaky.url))
        .exits(1)
        .says("the verdict");
}
