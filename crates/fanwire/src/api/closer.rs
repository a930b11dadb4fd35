//! Stops a node's reactor and its threads.

use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use fanwire_sys::{ProcessBound, lock, spawn_thread};

use crate::diagnostics::metrics::MetricsServer;
use crate::error::{Error, Result};
use crate::runtime::callback::is_in_callback;
use crate::runtime::driver::Driver;
use crate::runtime::shutdown::Outcome;

#[derive(Clone, Copy, Debug)]
pub(super) struct CloseRequest {
    pub aborted: bool,
    pub limit: Duration,
}

/// What a close has to stop. It is shared so that a close can outlive the `Node`.
#[derive(Debug)]
pub(super) struct Closer {
    driver: Arc<Driver>,
    thread: ProcessBound<Mutex<Option<JoinHandle<()>>>>,
    pub metrics: ProcessBound<Option<MetricsServer>>,
}

impl Closer {
    pub fn new(
        driver: Arc<Driver>,
        thread: Option<JoinHandle<()>>,
        metrics: Option<MetricsServer>,
    ) -> Self {
        let origin = driver.origin;
        Self { driver, thread: origin.bind(Mutex::new(thread)), metrics: origin.bind(metrics) }
    }

    pub fn close(self: &Arc<Self>, request: CloseRequest) -> Result<Outcome> {
        let (driver, began) = (&self.driver, Instant::now());
        driver.check_process()?;
        if is_in_callback() {
            self.close_in_background(request);
            return Err(Error::InCallback);
        }
        if let Some(threaded) = &driver.threaded {
            driver.lock_queue(threaded)?.closed = true;
        }
        driver.change(|reactor| {
            reactor.begin_closing(request.aborted);
            Ok(())
        })?;
        // The wait ends when the node has stopped or the time is up.
        let _: Result<()> =
            driver.wait_for(&driver.progress, request.limit, || Err(Error::WouldBlock));
        let mut reactor = driver.lock()?;
        driver.stop(&mut reactor);
        let outcome = reactor.outcome();
        let etcd = reactor.view_source.etcd.clone();
        drop(reactor);
        etcd.iter()
            .for_each(|etcd| etcd.wait_until_left(request.limit.saturating_sub(began.elapsed())));
        let thread = lock(&self.thread).take();
        // A panic on that thread has been printed, and its subscribers count as unconfirmed.
        drop(thread.map(JoinHandle::join));
        self.metrics.iter().for_each(MetricsServer::close);
        Ok(outcome)
    }

    /// For a thread that holds a lock which the close needs, and so cannot wait for it.
    pub fn close_in_background(self: &Arc<Self>, request: CloseRequest) {
        if !self.driver.is_stopped() {
            let closer = self.clone();
            // If no thread can be started, the node stays open, as the caller's outcome has said.
            drop(spawn_thread("fanwire-close", move || drop(closer.close(request))));
        }
    }
}
