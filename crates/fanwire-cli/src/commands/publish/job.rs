//! The part of `pub` that may block: the wait for subscribers, the input, the rate and back-pressure.

use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fanwire::{Error, Node, Publisher};

use super::schedule::RateSchedule;
use crate::common::io::{Input, Totals};
use crate::common::{Failure, interrupt};

#[derive(Clone, Copy)]
pub enum PublishEnd {
    InputDone,
    Interrupted,
    WaitInterrupted,
    WaitTimedOut,
}

pub struct PublishJob {
    pub node: Arc<Node>,
    pub publisher: Publisher,
    pub input: Input,
    pub wait_for: usize,
    pub timeout: Duration,
    pub rate: Option<NonZeroU64>,
    /// `min-batch` is set, so the node decides when messages leave. A flush would override it.
    pub node_batches: bool,
    pub totals: Arc<Totals>,
}

impl PublishJob {
    pub fn run(mut self) -> Result<PublishEnd, Failure> {
        if let Some(unmet) = self.wait_for_subscribers()? {
            return Ok(unmet);
        }
        let end = self.publish_all();
        let flushed = self.publisher.flush();
        end.and_then(|end| Ok(flushed.map(|()| end)?))
    }

    fn wait_for_subscribers(&self) -> Result<Option<PublishEnd>, Error> {
        let began = Instant::now();
        if self.wait_for == 0 {
            return Ok(None);
        }
        loop {
            let left = self.timeout.saturating_sub(began.elapsed());
            match self.publisher.wait_for_subscribers(self.wait_for, left.min(interrupt::TICK)) {
                Err(Error::TimedOut) if interrupt::requested() => {
                    return Ok(Some(PublishEnd::WaitInterrupted));
                }
                Err(Error::TimedOut) if left <= interrupt::TICK => {
                    return Ok(Some(PublishEnd::WaitTimedOut));
                }
                Err(Error::TimedOut) => {}
                result => return result.map(|()| None),
            }
        }
    }

    fn publish_all(&mut self) -> Result<PublishEnd, Failure> {
        let mut schedule: Option<RateSchedule> = None;
        let mut published = 0;
        loop {
            let mut waiting_since = None;
            if !self.input.has_message() {
                if !self.node_batches {
                    self.publisher.flush()?;
                }
                waiting_since = Some(Instant::now());
            }
            let Some(message) = self.input.next_message()? else {
                return Ok(PublishEnd::InputDone);
            };
            // This is checked after the read, because a writer that the signal killed may have left
            // half a line.
            if interrupt::requested() {
                return Ok(PublishEnd::Interrupted);
            }
            if let Some(schedule) = &mut schedule {
                let delay = schedule.delay_of_next(Instant::now(), waiting_since);
                if !delay.is_zero() {
                    if !self.node_batches {
                        self.publisher.flush()?;
                    }
                    std::thread::sleep(delay);
                }
            }
            if self.node_batches {
                self.publisher.publish(message)?;
            } else {
                self.publisher.publish_more(message)?;
            }
            published += 1;
            self.totals.set(published, self.input.offset());

            if let (Some(rate), None) = (self.rate, &schedule) {
                // Start the schedule when the discovery hold is over, or the hold would end in a
                // burst.
                self.publisher.flush()?;
                drain(&self.node)?;
                schedule = Some(RateSchedule::after_first(Instant::now(), rate));
            }
        }
    }
}

/// Waits until everything published has been sent once, or for an interrupt.
fn drain(node: &Node) -> Result<(), Error> {
    loop {
        match node.drain(interrupt::TICK) {
            Err(Error::TimedOut) if interrupt::requested() => return Ok(()),
            Err(Error::TimedOut) => {}
            result => return result,
        }
    }
}
