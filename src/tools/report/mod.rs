//! Tables, plots and progress bars, for any command's results.

pub mod html;
pub mod plot;
pub mod terminal;
pub mod units;

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

/// A progress bar on stderr, which draws only if that is a terminal and is cleared when it is dropped.
pub fn progress(steps: u64) -> ProgressBar {
    let bar = ProgressBar::new(steps);
    let template = "{bar:30} {percent:>3}% {elapsed:>4}  {wide_msg}";
    bar.set_style(ProgressStyle::with_template(template).expect("the template is valid"));
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(250));
    }
    bar
}
