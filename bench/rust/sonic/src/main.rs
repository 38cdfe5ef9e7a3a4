//! Times sonic-rs's unchecked skip over a review. Usage: `sonic skip SECONDS REVIEW`.
//!
//! A package of its own because sonic-rs picks its vector instructions at compile time,
//! so it alone is built with `-C target-cpu=native`.

use std::hint::black_box;

use stopwatch::Stopwatch;

fn main() {
    let stopwatch = Stopwatch::from_arguments();
    let review = stopwatch.files.first().expect("a review file");
    sonic_rs::from_slice::<sonic_rs::LazyValue>(review).expect("valid JSON");
    stopwatch.report(None, || {
        // `options` is the request's last member, so reaching it skips both objects.
        // SAFETY: the bytes were checked above to be valid JSON.
        unsafe { sonic_rs::get_unchecked(black_box(&review[..]), ["request", "options"]) }
            .expect("request.options")
    });
}
