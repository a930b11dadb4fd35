//! The part of `sub` that may block: the wait for events, and the output.

use std::sync::Arc;
use std::time::{Duration, Instant};

use fanwire::{Error, Event, Subscriber};

use super::streams::StreamTracker;
use crate::common::io::{EventPrinter, Totals};
use crate::common::{Failure, interrupt};

/// The most events to take before looking for a reason to stop.
const BATCH: u64 = 1024;

pub enum SubscribeEnd {
    Finished,
    /// The node was closed by an interrupt, and its queue has been written.
    Interrupted,
    /// After an interrupt, messages that had arrived could not be written.
    Unwritten,
    TimedOut,
}

pub struct SubscribeJob {
    pub subscriber: Subscriber,
    pub output: EventPrinter,
    pub streams: StreamTracker,
    pub count: u64,
    pub until_end: bool,
    pub timeout: Duration,
    pub totals: Arc<Totals>,
}

impl SubscribeJob {
    pub fn run(&mut self) -> Result<SubscribeEnd, Failure> {
        let end = self.receive();
        let flushed = self.output.flush();
        let end = end.and_then(|end| flushed.map(|()| end))?;
        Ok(if self.output.is_closed() && interrupt::requested() {
            SubscribeEnd::Unwritten
        } else {
            end
        })
    }

    fn receive(&mut self) -> Result<SubscribeEnd, Failure> {
        let (mut messages, mut bytes) = (0, 0);
        while messages < self.count && !self.output.is_closed() {
            self.output.await_reader()?;
            let limit = BATCH.min(self.count - messages) as usize;
            let mut failure = None;
            let polled = self.subscriber.poll(limit, |event| {
                if let Event::Message(message) = &event {
                    messages += 1;
                    bytes += message.data.len() as u64;
                }
                if failure.is_none() {
                    failure = self.output.write(&event).err();
                    self.streams.on_event(&event);
                }
            });
            self.totals.set(messages, bytes);
            if let Some(failure) = failure {
                return Err(failure);
            }
            // The wait below distinguishes an interrupt from a node that has failed.
            let events = if matches!(polled, Err(Error::Closed)) { 0 } else { polled? };
            if events == 0
                && let Some(end) = self.wait_for_event()?
            {
                return Ok(end);
            }
        }
        Ok(SubscribeEnd::Finished)
    }

    fn wait_for_event(&mut self) -> Result<Option<SubscribeEnd>, Failure> {
        // This is checked only when the queue is empty, because the start of another topic may
        // follow the last end.
        if self.until_end && self.streams.have_all_ended() {
            return Ok(Some(SubscribeEnd::Finished));
        }
        self.output.flush()?;
        let idle_since = Instant::now();
        loop {
            let left = self.timeout.saturating_sub(idle_since.elapsed());
            match self.subscriber.wait(left.min(interrupt::TICK)) {
                Err(Error::TimedOut) => {}
                Err(Error::Closed) if interrupt::requested() => {
                    return Ok(Some(SubscribeEnd::Interrupted));
                }
                result => return Ok(result.map(|()| None)?),
            }
            if interrupt::requested() {
                // More may arrive until the node has closed.
                continue;
            } else if self.output.has_no_reader() {
                return Ok(Some(SubscribeEnd::Finished));
            } else if left <= interrupt::TICK {
                return Ok(Some(SubscribeEnd::TimedOut));
            }
        }
    }
}
