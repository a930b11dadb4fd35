//! Ctrl-C and SIGTERM: the first asks the command to end, and the second ends it at once.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};
use std::{panic, thread};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use crate::outcome::Failure;

/// `timeout` signals its child and then the whole group, so one request can arrive twice.
const SAME_REQUEST: Duration = Duration::from_millis(100);

/// The longest that a command should wait without looking at [`requested`].
pub const TICK: Duration = Duration::from_millis(50);

/// How long interrupted work gets to finish before it is taken to be blocked.
const GRACE: Duration = Duration::from_millis(250);

static REQUESTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Catches the signals from now on. Call it once.
pub fn install() -> Result<(), Failure> {
    let mut signals = Signals::new([SIGINT, SIGTERM]).map_err(out_of_resources)?;
    let watch = move || {
        let mut first = None;
        for signal in signals.forever() {
            REQUESTED.store(true, Ordering::Relaxed);
            if first.get_or_insert_with(Instant::now).elapsed() > SAME_REQUEST {
                let _ = emulate_default_handler(signal);
            }
        }
    };
    thread::Builder::new().name("signals".into()).spawn(watch).map_err(out_of_resources)?;
    Ok(())
}

/// As [`install`], for work whose every wait is bounded: a second signal does no more than the
/// first. It starts no thread, as one that merely exists makes each socket call slower.
pub fn install_without_thread() -> Result<(), Failure> {
    for signal in [SIGINT, SIGTERM] {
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
    mut tick: impl FnMut(),
) -> Result<Option<T>, Failure> {
    // Nothing is sent: the channel closes when the work returns or panics.
    let (running, ended) = mpsc::channel::<()>();
    let work = move || {
        let _running = running;
        work()
    };
    let worker =
        thread::Builder::new().name("work".into()).spawn(work).map_err(out_of_resources)?;
    let is_running_after = |wait| ended.recv_timeout(wait) == Err(RecvTimeoutError::Timeout);
    while is_running_after(TICK) {
        if !requested() {
            tick();
        } else if is_running_after(GRACE) {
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
