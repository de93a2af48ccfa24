//! A progress bar on standard error, shown only on a terminal.

use std::sync::Arc;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::sync::Progress;

pub struct Bar(ProgressBar);

impl Bar {
    pub fn new(doing: &'static str) -> Arc<Self> {
        let style =
            ProgressStyle::with_template("{msg} {wide_bar} {human_pos}/{human_len}, {eta} left");
        let bar = ProgressBar::no_length()
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        Arc::new(Self(bar.with_message(doing).with_finish(ProgressFinish::AndClear)))
    }
}

impl Progress for Bar {
    fn begin(&self, total: u64) {
        self.0.reset();
        self.0.set_length(total);
    }

    fn advance(&self, done: u64) {
        if done > 0 {
            self.0.inc(done);
        }
    }
}
