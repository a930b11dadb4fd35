//! Closing, aborting and dropping a node.

use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use fanwire_sys::{ProcessBound, spawn_thread};

use super::feed::is_in_callback;
use crate::diagnostics::metrics::MetricsServer;
use crate::error::{Error, Result};
use crate::runtime::driver::Driver;
use crate::runtime::etcd;
use crate::sync::lock;
use crate::{Node, Outcome};

/// A program that is failing should not be kept waiting.
const PANIC_LIMIT: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug)]
struct CloseRequest {
    aborted: bool,
    limit: Duration,
}

/// What a close has to stop. It is shared so that a close can outlive the [`Node`].
#[derive(Debug)]
pub(crate) struct Closer {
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

    fn close(self: &Arc<Self>, request: CloseRequest) -> Result<Outcome> {
        let (driver, began) = (&self.driver, Instant::now());
        driver.check_process()?;
        if is_in_callback() {
            self.close_in_background(request);
            return Err(Error::InCallback);
        }
        if let Some(threaded) = &driver.threaded {
            driver.lock_claimable(&threaded.publish_queue)?.closed = true;
        }
        driver.change(|reactor| {
            reactor.begin_closing(request.aborted);
            Ok(())
        })?;
        // This ends when the node has stopped, or the time is up.
        let _: Result<()> =
            driver.wait_for(&driver.progress, request.limit, || Err(Error::WouldBlock));
        let mut reactor = driver.lock()?;
        driver.stop(&mut reactor);
        let outcome = reactor.outcome();
        let membership = reactor.etcd.as_ref().map(|etcd| etcd.membership.clone());
        drop(reactor);
        let patience = request.limit.saturating_sub(began.elapsed()).min(etcd::CLOSING_PATIENCE);
        membership.iter().for_each(|membership| membership.wait_until_left(patience));
        let thread = lock(&self.thread).take();
        // A panic on that thread has been printed, and its subscribers count as unconfirmed.
        drop(thread.map(JoinHandle::join));
        self.metrics.iter().for_each(MetricsServer::close);
        Ok(outcome)
    }

    /// For a thread that holds a lock which the close needs, and so cannot wait for it.
    fn close_in_background(self: &Arc<Self>, request: CloseRequest) {
        if !self.driver.is_stopped() {
            let closer = self.clone();
            // With no thread to be had the node stays open, as its outcome has said.
            drop(spawn_thread("fanwire-close", move || drop(closer.close(request))));
        }
    }
}

impl Node {
    /// Sends what has been published, ends this node's streams, and waits until its subscribers
    /// have confirmed everything or the setting `linger` has passed. The linger starts once the
    /// last message has left, so under the pace `slowest` a subscriber that makes progress loses
    /// nothing. A node that retains messages stays for the whole linger, for late subscribers.
    ///
    /// Its own subscribers then yield what they have queued. Closing again gives the same answer.
    ///
    /// A feed's or a live object's code cannot wait, so there the close goes on in the background,
    /// and the node is among its own [`unconfirmed`](Outcome::unconfirmed). So is a node that
    /// stays open because this thread has a [`Claim`](crate::Claim) on it.
    pub fn close(&self) -> Outcome {
        self.close_within(Duration::MAX)
    }

    /// As [`close`](Self::close), but stops after `limit` whatever is left. If that
    /// [discards](Outcome::discarded) messages, the streams end as aborted.
    pub fn close_within(&self, limit: Duration) -> Outcome {
        self.end(CloseRequest { aborted: false, limit })
    }

    /// As [`close`](Self::close), for a program that stops before its input is done. What has been
    /// published is still delivered, and the streams then end as
    /// [`Aborted`](crate::EndReason::Aborted). Of a close and an abort, the first decides that.
    pub fn abort(&self) -> Outcome {
        self.abort_within(Duration::MAX)
    }

    /// As [`abort`](Self::abort), but stops after `limit` whatever is left.
    pub fn abort_within(&self, limit: Duration) -> Outcome {
        self.end(CloseRequest { aborted: true, limit })
    }

    fn end(&self, request: CloseRequest) -> Outcome {
        self.closer.close(request).unwrap_or_else(|_out_of_reach| {
            // A claim or a callback holds the lock, or the node is the parent's.
            Outcome { unconfirmed: vec![self.id()], ..Outcome::default() }
        })
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let aborted = std::thread::panicking();
        let limit = if aborted { PANIC_LIMIT } else { Duration::MAX };
        let request = CloseRequest { aborted, limit };
        // Nobody is left to close it again after the claim.
        if matches!(self.closer.close(request), Err(Error::ClaimOpen)) {
            self.closer.close_in_background(request);
        }
    }
}
