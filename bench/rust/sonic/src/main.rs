//! Times sonic-rs's unchecked skip over a review. Usage: `sonic SECONDS REVIEW`.
//!
//! A package of its own because sonic-rs picks its vector instructions at compile time,
//! so it alone is built with `-C target-cpu=native`.

use std::hint::black_box;

fn main() {
    let (budget, files) = stopwatch::arguments();
    let review = files.first().expect("a review file");
    sonic_rs::from_slice::<sonic_rs::LazyValue>(review).expect("valid JSON");
    stopwatch::report("sonic-rs", budget, None, || {
        // `options` is the request's last member, so reaching it skips both objects.
        // SAFETY: the bytes were checked above to be valid JSON.
        unsafe { sonic_rs::get_unchecked(black_box(&review[..]), ["request", "options"]) }
            .expect("request.options")
    });
}
