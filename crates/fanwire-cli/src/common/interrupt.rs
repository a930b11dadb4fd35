//! Ctrl-C, SIGTERM and SIGHUP: the first asks the command to end, and the second ends it at once.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};
use std::{panic, thread};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use super::outcome::Failure;

/// `timeout` signals its child and then the whole group, so one request can arrive twice.
const SAME_REQUEST: Duration = Duration::from_millis(100);

/// The longest that a command should wait without looking at [`requested`].
pub const TICK: Duration = Duration::from_millis(50);

/// How long interrupted work gets to finish before it is taken to be blocked.
pub const GRACE: Duration = Duration::from_millis(250);

static REQUESTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// The signals to catch. An ignored SIGHUP stays ignored, because a command under `nohup` is meant
/// to outlive its terminal.
fn caught_signals() -> impl Iterator<Item = c_int> {
    let hang_up = (!fanwire_sys::is_signal_ignored(SIGHUP)).then_some(SIGHUP);
    [SIGINT, SIGTERM].into_iter().chain(hang_up)
}

/// Catches the signals from now on. Call it once.
pub fn install() -> Result<(), Failure> {
    // The handler itself sets the flag, so that it is set before the signal's other effects show.
    install_without_thread()?;
    let mut signals = Signals::new(caught_signals()).map_err(out_of_resources)?;
    let watch = move || {
        let mut first = None;
        for signal in signals.forever() {
            let is_repeated = first.get_or_insert_with(Instant::now).elapsed() > SAME_REQUEST;
            // One closed terminal sends SIGHUP twice: through the shell, and when the shell exits.
            if is_repeated && signal != SIGHUP {
                let _ = emulate_default_handler(signal);
            }
        }
    };
    thread::Builder::new().name("signals".into()).spawn(watch).map_err(out_of_resources)?;
    Ok(())
}

/// As [`install`], for work whose every wait is bounded: a second signal does no more than the
/// first. It starts no thread, because a second thread makes each socket call slower, even while it
/// sleeps.
pub fn install_without_thread() -> Result<(), Failure> {
    for signal in caught_signals() {
        signal_hook::flag::register(signal, REQUESTED.clone())
            .map_err(|error| Failure::error(format_args!("cannot catch Ctrl-C: {error}")))?;
    }
    Ok(())
}

/// Whether the command has been asked to end. Cheap enough to ask for each message.
pub fn requested() -> bool {
    REQUESTED.load(Ordering::Relaxed)
}

/// Runs `work` on another thread, and calls `tick` on this one every [`TICK`] until it is done.
///
/// No signal reliably breaks a read, a write to a full pipe or a wait for credit. So work that
/// does not end soon after an interrupt is left where it is blocked, and the result is `None`.
pub fn supervise<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
    tick: impl FnMut(),
) -> Result<Option<T>, Failure> {
    supervise_with(work, tick, |work| work.ends_within(GRACE))
}

/// Work that runs on another thread.
pub struct Running(mpsc::Receiver<()>);

impl Running {
    pub fn ends_within(&self, time: Duration) -> bool {
        self.0.recv_timeout(time) != Err(RecvTimeoutError::Timeout)
    }
}

/// As [`supervise`], but after an interrupt `wind_down` does the waiting, and says whether the
/// work has ended.
pub fn supervise_with<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
    mut tick: impl FnMut(),
    wind_down: impl FnOnce(&Running) -> bool,
) -> Result<Option<T>, Failure> {
    // Nothing is sent: the channel closes when the work returns or panics.
    let (running, ended) = mpsc::channel::<()>();
    let work = move || {
        let _running = running;
        work()
    };
    let worker =
        thread::Builder::new().name("work".into()).spawn(work).map_err(out_of_resources)?;
    let running = Running(ended);
    while !running.ends_within(TICK) {
        if !requested() {
            tick();
        } else if wind_down(&running) {
            break;
        } else {
            return Ok(None);
        }
    }
    Ok(Some(worker.join().unwrap_or_else(|panic| panic::resume_unwind(panic))))
}

pub fn out_of_resources(error: std::io::Error) -> Failure {
    Failure::error(format_args!(
        "cannot start a thread: {error}; raise the limits on processes and open files (ulimit)"
    ))
}
