//! Progress of a long transfer: on standard error, and only on a terminal.

use std::io::{self, IsTerminal};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::common::text::grouped;

/// A transfer that ends sooner than this shows nothing.
const QUIET_START: Duration = Duration::from_millis(500);

static ON_SCREEN: Mutex<Option<ProgressBar>> = Mutex::new(None);

/// A progress line, cleared when dropped.
#[derive(Debug)]
pub struct Progress(Option<ProgressBar>);

impl Progress {
    /// A bar if the total is known, and otherwise a spinner.
    pub fn new(total_bytes: Option<u64>) -> Self {
        if !io::stderr().is_terminal() {
            return Self::hidden();
        }
        let template = match total_bytes {
            Some(_) => "{wide_bar} {percent}%  {msg}, {bytes}, {bytes_per_sec}, {eta} left",
            None => "{spinner} {msg}, {bytes}, {bytes_per_sec}",
        };
        let style = ProgressStyle::with_template(template).expect("the templates are valid");
        let bar =
            ProgressBar::with_draw_target(total_bytes, ProgressDrawTarget::stderr_with_hz(10));
        Self(Some(bar.with_style(style)))
    }

    pub fn hidden() -> Self {
        Self(None)
    }

    pub fn show(&self, totals: &Totals) {
        self.update(totals.messages.load(Relaxed), totals.bytes.load(Relaxed));
    }

    /// Shows the totals so far. Call it some times a second, not for each message.
    pub fn update(&self, messages: u64, bytes: u64) {
        if messages > 0 {
            self.update_as(format_args!("{} messages", grouped(messages)), bytes);
        }
    }

    /// As [`update`](Self::update), for work that is not counted in messages.
    pub fn update_as(&self, text: impl ToString, bytes: u64) {
        let Some(bar) = &self.0 else { return };
        if bar.elapsed() >= QUIET_START {
            set_on_screen(Some(bar.clone()));
            bar.set_message(text.to_string());
            bar.set_position(bytes);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some(bar) = &self.0 {
            set_on_screen(None);
            bar.finish_and_clear();
        }
    }
}

fn set_on_screen(bar: Option<ProgressBar>) {
    *ON_SCREEN.lock().unwrap_or_else(PoisonError::into_inner) = bar;
}

/// Runs `print` with the progress line, if there is one, out of the way.
pub fn suspended(print: impl FnOnce()) {
    let bar = ON_SCREEN.lock().unwrap_or_else(PoisonError::into_inner).clone();
    match bar {
        Some(bar) => bar.suspend(print),
        None => print(),
    }
}

/// Totals that a working thread sets for each message, and another thread shows.
#[derive(Debug, Default)]
pub struct Totals {
    messages: AtomicU64,
    bytes: AtomicU64,
}

impl Totals {
    pub fn messages(&self) -> u64 {
        self.messages.load(Relaxed)
    }

    pub fn set(&self, messages: u64, bytes: u64) {
        self.messages.store(messages, Relaxed);
        self.bytes.store(bytes, Relaxed);
    }
}
