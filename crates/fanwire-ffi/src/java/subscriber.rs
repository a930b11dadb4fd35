//! Subscribing: each call copies a batch of events into Java's buffer, except for the bytes of
//! large messages in shared memory.

use fanwire::{MessageView, Patterns, Subscriber};
use jni_sys::{jclass, jint, jlong};

use super::batch::{EventBatch, Spill};
use super::{Bytes, Env, buffer, hold, number, status};
use crate::error::Result;
use crate::handle::{self, kind};
use crate::wait_any::{LanguageSubscriber, wait_any};
use crate::waiting::duration;
use crate::{nodes, subscribing};

/// However small the last events were, no more events than this are taken before the room left is
/// checked.
const LONGEST_STEP: usize = 256;

struct JavaSubscriber {
    subscriber: Subscriber,
    spill: Spill,
    /// The views of the batch that is being written, on their way to Java's hold.
    views: Vec<MessageView>,
    /// The most room that an event of the last batch took.
    largest: usize,
}

kind!(JavaSubscriber, 6, "subscriber", has_bias = true);

impl LanguageSubscriber for JavaSubscriber {
    fn waitable(&mut self) -> Option<&mut Subscriber> {
        self.spill.is_empty().then_some(&mut self.subscriber)
    }
}

impl JavaSubscriber {
    /// Returns the batch's length. If that is more than the buffer's, nothing was written.
    #[inline]
    fn fill(&mut self, buffer: &mut [u8], mut limit: usize) -> Result<usize> {
        let mut batch = EventBatch::new(buffer, &mut self.spill, &mut self.views);
        loop {
            let step = (batch.room() / self.largest).clamp(1, LONGEST_STEP).min(limit);
            let taken = match self.subscriber.poll_runs(
                step,
                #[inline(always)]
                |event, begins_run| batch.push(event, begins_run),
            ) {
                Ok(taken) => taken,
                Err(error) if batch.largest == 0 => return Err(error.into()),
                // The next call meets the error again, once these events have been delivered.
                Err(_) => 0,
            };
            if taken > 0 {
                self.largest = batch.largest.max(1);
            }
            limit -= taken;
            if taken < step || limit == 0 || batch.room() < self.largest {
                break;
            }
        }
        Ok(match batch.used() {
            0 if !self.spill.is_empty() => self.take_spill(buffer),
            used => used,
        })
    }

    /// Takes as many spilled events as fit, so that the buffer need grow only for a single event.
    #[cold]
    fn take_spill(&mut self, buffer: &mut [u8]) -> usize {
        let mut used = 0;
        while let Some(event) = self.spill.front() {
            let Some(room) = buffer.get_mut(used..used + event.len()) else {
                return if used == 0 { event.len() } else { used };
            };
            room.copy_from_slice(event);
            used += event.len();
            self.spill.pop_front();
        }
        used
    }
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_subscribe(
    env: Env,
    _: jclass,
    node: u64,
    packed: Bytes,
) -> jlong {
    env.unpack(packed, |mut packed| {
        let (patterns, flags) = (packed.texts()?, packed.number()? as u32);
        let subscription =
            subscribing::subscription(patterns, flags, packed.number()?, packed.number()?)?;
        let subscriber = nodes::node(node)?.subscribe_with(subscription)?;
        handle::open(JavaSubscriber {
            subscriber,
            spill: Spill::new(),
            views: Vec::new(),
            largest: usize::MAX,
        })
    })
}

/// Returns the batch's length. If that is over `capacity`, call again with a buffer so large.
/// The batch's shared messages are left in `hold`.
#[unsafe(no_mangle)]
unsafe extern "system" fn Java_fanwire_Native_poll(
    _: Env,
    _: jclass,
    subscriber: u64,
    hold: u64,
    address: jlong,
    capacity: jint,
    limit: jint,
    timeout: u64,
) -> jlong {
    // SAFETY: the module's contract.
    let buffer = unsafe { buffer(address, capacity) };
    number(|| {
        let mut receiver = handle::enter::<JavaSubscriber>(subscriber)?;
        let liveness = receiver.liveness();
        let length = if !receiver.spill.is_empty() {
            receiver.take_spill(buffer)
        } else if subscribing::wait(&mut receiver.subscriber, &liveness, timeout)? {
            receiver.fill(buffer, limit as usize)?
        } else {
            0
        };
        if !receiver.views.is_empty() {
            hold::keep_views(hold, &mut receiver.views)?;
        }
        Ok(length as u64)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_awaitAny(
    env: Env,
    _: jclass,
    node: u64,
    handles: Bytes,
    timeout: u64,
) -> jlong {
    env.unpack(handles, |mut packed| {
        let ids: Vec<_> = (0..packed.number()?).map(|_| packed.number()).collect::<Result<_>>()?;
        Ok(wait_any::<JavaSubscriber>(node, &ids, duration(timeout))? as u64)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_closeSubscriber(
    _: Env,
    _: jclass,
    subscriber: u64,
) -> jlong {
    status(|| handle::close::<JavaSubscriber>(subscriber))
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_openPatterns(_: Env, _: jclass, subscriber: u64) -> jlong {
    number(|| handle::open(handle::enter::<JavaSubscriber>(subscriber)?.subscriber.patterns()))
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_addPatterns(
    env: Env,
    _: jclass,
    patterns: u64,
    list: Bytes,
) -> jlong {
    env.unpack(list, |mut list| {
        handle::share::<Patterns>(patterns)?.add(list.texts()?)?;
        Ok(0)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_removePatterns(
    env: Env,
    _: jclass,
    patterns: u64,
    list: Bytes,
) -> jlong {
    env.unpack(list, |mut list| {
        Ok(handle::share::<Patterns>(patterns)?.remove(list.texts()?)? as u64)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_closePatterns(_: Env, _: jclass, patterns: u64) -> jlong {
    status(|| handle::close::<Patterns>(patterns))
}
