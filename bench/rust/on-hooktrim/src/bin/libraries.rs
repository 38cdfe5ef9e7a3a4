//! Times hooktrim's library and its Rust rivals, from bytes to bytes.
//!
//! Usage: `libraries trim|memcpy SECONDS REVIEW` or `libraries diff|json-patch SECONDS BEFORE AFTER`.

use std::hint::black_box;
use std::sync::Arc;

use bytes::Bytes;
use hooktrim::Rules;
use hooktrim::internals::Review;
use stopwatch::Stopwatch;

fn main() {
    let stopwatch = Stopwatch::from_arguments();
    let rules = Arc::new(Rules::default());
    let report_diff = |diff: &dyn Fn() -> String| stopwatch.report(Some(&diff()), diff);
    match (stopwatch.work.as_str(), &stopwatch.files[..]) {
        ("trim", [review]) => {
            let review = Bytes::copy_from_slice(review);
            stopwatch
                .report(None, || Review::read(review.clone(), &rules).expect("a review").trimmed());
        }
        ("memcpy", [review]) => {
            let mut copy = vec![0; review.len()];
            stopwatch.report(None, || black_box(&mut copy).copy_from_slice(black_box(review)));
        }
        ("diff", [before, after]) => {
            report_diff(&|| hooktrim::diff(before, after, &rules).expect("valid JSON").to_string());
        }
        ("json-patch", [before, after]) => report_diff(&|| {
            let parse = |text| serde_json::from_slice(text).expect("valid JSON");
            json_patch::diff(&parse(before), &parse(after)).to_string()
        }),
        (work, files) => panic!("cannot do {work} on {} files", files.len()),
    }
}
