//! A publisher's calls that write a message where it will be sent from.

use std::time::Duration;

use fanwire_proto::limits::MAX_RECORD_MESSAGE;
use fanwire_sys::BufferMut;

use super::claim::{Claim, ClaimBuffer};
use super::publisher::{Publisher, publish_error};
#[cfg(doc)]
use crate::error::Error;
use crate::error::Result;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Contents {
    Zeros,
    /// Zeros, or what a ring's buffer held, which its readers could see anyway.
    Unspecified,
    /// Anything, as the caller writes every byte.
    Overwritten,
}

impl Publisher {
    /// Lends `len` zeroed bytes to write a message in, which saves a copy. Blocks while the pace
    /// holds the publisher back.
    ///
    /// # Errors
    ///
    /// [`Error::MessageTooLarge`] or [`Error::Closed`].
    #[inline]
    pub fn claim(&mut self, len: usize) -> Result<Claim<'_>> {
        self.claim_timeout(len, Duration::MAX)
    }

    /// As [`claim`](Self::claim), but waits no longer than `timeout`.
    ///
    /// # Errors
    ///
    /// [`Error::TimedOut`], [`Error::MessageTooLarge`] or [`Error::Closed`].
    #[inline]
    pub fn claim_timeout(&mut self, len: usize, timeout: Duration) -> Result<Claim<'_>> {
        self.driver.wait_for(&self.driver.progress, timeout, || self.reserve(len, Contents::Zeros))
    }

    /// As [`claim`](Self::claim), but never waits.
    ///
    /// # Errors
    ///
    /// [`Error::WouldBlock`], [`Error::MessageTooLarge`] or [`Error::Closed`].
    #[inline]
    pub fn try_claim(&mut self, len: usize) -> Result<Claim<'_>> {
        self.without_waiting(|| self.reserve(len, Contents::Zeros))
    }

    /// As [`claim`](Self::claim), but a buffer in shared memory is not cleared, and may hold parts
    /// of this node's earlier messages. So on one host, a loan takes no longer for being large.
    ///
    /// # Errors
    ///
    /// [`Error::MessageTooLarge`] or [`Error::Closed`].
    #[inline]
    pub fn loan(&mut self, len: usize) -> Result<Claim<'_>> {
        self.loan_timeout(len, Duration::MAX)
    }

    /// As [`loan`](Self::loan), but waits no longer than `timeout`.
    ///
    /// # Errors
    ///
    /// [`Error::TimedOut`], [`Error::MessageTooLarge`] or [`Error::Closed`].
    #[inline]
    pub fn loan_timeout(&mut self, len: usize, timeout: Duration) -> Result<Claim<'_>> {
        self.driver
            .wait_for(&self.driver.progress, timeout, || self.reserve(len, Contents::Unspecified))
    }

    /// As [`loan`](Self::loan), but never waits.
    ///
    /// # Errors
    ///
    /// [`Error::WouldBlock`], [`Error::MessageTooLarge`] or [`Error::Closed`].
    #[inline]
    pub fn try_loan(&mut self, len: usize) -> Result<Claim<'_>> {
        self.without_waiting(|| self.reserve(len, Contents::Unspecified))
    }

    /// For the bindings, whose callers may keep a loan for any time: a buffer of the topic's ring,
    /// if one is to be had now. It holds no lock, and outlives the node. Publishing its bytes copies
    /// nothing if it has been sealed.
    #[doc(hidden)]
    pub fn lend_buffer(&self, len: usize) -> Result<Option<BufferMut>> {
        self.check_size(len)?;
        self.driver.check_process()?;
        Ok(match &self.driver.threaded {
            _ if len <= MAX_RECORD_MESSAGE => None,
            Some(_) => self.large.lend(&self.driver, len),
            None => self.driver.lock()?.lend_buffer(self.id, len).ok().flatten(),
        })
    }

    /// Publishes the parts as one message, so that a header and a body need not be joined first.
    /// Blocks while the pace holds the publisher back.
    ///
    /// # Errors
    ///
    /// [`Error::MessageTooLarge`] or [`Error::Closed`].
    pub fn publish_parts(&mut self, parts: &[&[u8]]) -> Result<()> {
        self.publish_parts_timeout(parts, Duration::MAX)
    }

    /// As [`publish_parts`](Self::publish_parts), but waits no longer than `timeout`.
    ///
    /// # Errors
    ///
    /// [`Error::TimedOut`], [`Error::MessageTooLarge`] or [`Error::Closed`].
    pub fn publish_parts_timeout(&mut self, parts: &[&[u8]], timeout: Duration) -> Result<()> {
        self.driver.wait_for(&self.driver.progress, timeout, || self.send_parts(parts))
    }

    /// As [`publish_parts`](Self::publish_parts), but never waits.
    ///
    /// # Errors
    ///
    /// [`Error::WouldBlock`], [`Error::MessageTooLarge`] or [`Error::Closed`].
    pub fn try_publish_parts(&mut self, parts: &[&[u8]]) -> Result<()> {
        self.without_waiting(|| self.send_parts(parts))
    }

    fn send_parts(&self, parts: &[&[u8]]) -> Result<()> {
        let len = parts.iter().fold(0, |total, part| part.len().saturating_add(total));
        let mut claim = self.reserve(len, Contents::Overwritten)?;
        let mut rest = &mut claim[..];
        for part in parts {
            let room;
            (room, rest) = rest.split_at_mut(part.len());
            room.copy_from_slice(part);
        }
        claim.commit();
        Ok(())
    }

    #[inline]
    fn reserve(&self, len: usize, contents: Contents) -> Result<Claim<'_>> {
        self.check_size(len)?;
        let (driver, may_be_lent) = (&*self.driver, len > MAX_RECORD_MESSAGE);
        let buffer = if let Some(threaded) = &driver.threaded {
            let mut queue = driver.lock_queue(threaded)?;
            let mut lent = None;
            if may_be_lent && queue.make_room(self.id, len).is_ok() {
                lent = self.large.lend(driver, len);
            }
            let reserved =
                if lent.is_some() { Ok(()) } else { queue.reserve(self.id, len).map(drop) };
            if reserved.is_err() && queue.take_unsignalled() {
                driver.wake_reactor(threaded);
            }
            reserved.map_err(publish_error(len))?;
            match lent {
                Some(buffer) => ClaimBuffer::LentOrQueued(queue, threaded, &self.large, buffer),
                None => ClaimBuffer::Queued(queue, threaded, &self.ring),
            }
        } else {
            let mut reactor = driver.lock()?;
            let lent = if may_be_lent { reactor.lend_buffer(self.id, len) } else { Ok(None) };
            if let Some(buffer) = lent.map_err(publish_error(len))? {
                ClaimBuffer::Lent(reactor, self.id, buffer)
            } else {
                // The protocol clears what it lends.
                let claim = reactor.node.publish_path().claim(self.id, len);
                let claim = claim.map_err(publish_error(len))?;
                return Ok(Claim::new(driver, ClaimBuffer::Direct(reactor, claim)));
            }
        };
        let is_queued = matches!(buffer, ClaimBuffer::Queued(..));
        let mut claim = Claim::new(driver, buffer);
        if contents == Contents::Zeros || (contents == Contents::Unspecified && is_queued) {
            claim.fill(0);
        }
        Ok(claim)
    }
}
