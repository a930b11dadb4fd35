//! Closing, aborting and dropping a node.

use std::time::Duration;

use super::closer::CloseRequest;
use super::node::Node;
use crate::error::Error;
use crate::runtime::shutdown::Outcome;

/// The limit on a close during a panic, as a program that is failing should not be kept waiting.
const PANIC_LIMIT: Duration = Duration::from_millis(250);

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
            // A claim or a callback holds the lock, or the node belongs to the parent process.
            Outcome { unconfirmed: vec![self.id()], ..Outcome::default() }
        })
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let aborted = std::thread::panicking();
        let limit = if aborted { PANIC_LIMIT } else { Duration::MAX };
        let request = CloseRequest { aborted, limit };
        // This thread holds a claim, and no handle will be left to close the node once the claim
        // ends.
        if matches!(self.closer.close(request), Err(Error::ClaimOpen)) {
            self.closer.close_in_background(request);
        }
    }
}
