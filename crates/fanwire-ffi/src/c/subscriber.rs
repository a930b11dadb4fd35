//! Subscribing.

use std::ffi::{c_char, c_void};
use std::ptr;

use fanwire::{EndReason, Event, Patterns, Subscriber};

use super::arguments::{array, id, out, required, text, texts, write_handle};
use super::call;
use super::node::NodeHandle;
use crate::error::{CallError, Result, Status};
use crate::handle::{self, kind};
use crate::wait_any::{LanguageSubscriber, wait_any};
use crate::waiting::{duration, wait_in_slices};
use crate::{nodes, subscribing};

/// Receives the events of one subscription, on one thread at a time.
pub struct SubscriberHandle;

/// What to subscribe to, and how. Zero is the default of each option.
#[repr(C)]
pub struct SubscriptionOptions {
    /// A message that matches several comes once. There may be none, until `fanwire_patterns_add`.
    pub patterns: *const *const c_char,
    /// The length of `patterns`.
    pub pattern_count: usize,
    /// FANWIRE_PASSIVE, FANWIRE_LATEST, FANWIRE_ARRIVAL_ORDER and FANWIRE_NO_HISTORY.
    pub flags: u32,
    /// The longest to wait for a gap, or FANWIRE_FOREVER. With 0 it is the setting `max-delay`.
    pub max_delay_ns: u64,
    /// Begin each topic with up to this many retained messages. With 0 it is the setting `history`.
    pub history: u64,
    /// Room for later options. It must be zero.
    pub reserved: [u64; 8],
}

/// A stream has one start. From there each number comes once and in order, as a message or inside
/// a loss, until an end.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum EventKind {
    /// A whole message.
    Message = 0,
    /// A stream begins. `seq` is the first message that this subscription is owed.
    Start = 1,
    /// The messages from `seq` to `last` will never be delivered.
    Loss = 2,
    /// The publisher closed, and every message was delivered or reported lost.
    End = 3,
    /// The stream was cut short. The publisher vanished, so it is unknown whether more messages
    /// followed, or else it aborted, and the event's `aborted` is 1.
    Vanished = 4,
}

/// One step in one publisher's stream on one topic.
#[repr(C)]
pub struct StreamEvent {
    /// What happened.
    pub kind: EventKind,
    /// The topic's name.
    pub topic: *const c_char,
    /// The publishing node.
    pub source: u64,
    /// Counts from 1 for each source and topic. It is 0 at an end.
    pub seq: u64,
    /// The last message of a loss; otherwise `seq`.
    pub last: u64,
    /// A message's bytes, at any alignment; otherwise NULL.
    pub data: *const c_void,
    /// The length of `data`.
    pub size: usize,
    /// 1 if a stream ended because its publisher stopped before its input was done; otherwise 0.
    pub aborted: u64,
    /// Room for later releases.
    pub reserved: [u64; 1],
}

/// Is given an event that lasts for the call.
pub type OnEvent = Option<unsafe extern "C" fn(context: *mut c_void, event: *const StreamEvent)>;

struct CSubscriber {
    subscriber: Subscriber,
    topic: TopicName,
}

kind!(CSubscriber, 4, "subscriber", has_bias = true);

impl LanguageSubscriber for CSubscriber {
    fn waitable(&mut self) -> Option<&mut Subscriber> {
        Some(&mut self.subscriber)
    }
}

/// The last event's topic, with a NUL after it.
struct TopicName(Vec<u8>);

impl TopicName {
    #[inline]
    fn set(&mut self, topic: &str) {
        self.0.clear();
        self.0.extend_from_slice(topic.as_bytes());
        self.0.push(0);
    }

    /// For an event of the topic that was set last.
    #[inline(always)]
    fn describe(&self, event: Event<'_>) -> Option<StreamEvent> {
        let (kind, seq, last, data) = match event {
            Event::Message(it) => (EventKind::Message, it.seq, it.seq, Some(it.data)),
            Event::Start(it) => (EventKind::Start, it.seq, it.seq, None),
            Event::Loss(it) => (EventKind::Loss, it.first, it.last, None),
            Event::End(it) if it.reason == EndReason::Closed => (EventKind::End, 0, 0, None),
            Event::End(_) => (EventKind::Vanished, 0, 0, None),
            _ => return None,
        };
        let (data, size) = data.map_or((ptr::null(), 0), |data| (data.as_ptr().cast(), data.len()));
        let (topic, source) = (self.0.as_ptr().cast(), event.source().into());
        let aborted = matches!(event, Event::End(it) if it.reason == EndReason::Aborted).into();
        Some(StreamEvent { kind, topic, source, seq, last, data, size, aborted, reserved: [0] })
    }
}

fn open(subscriber: Subscriber) -> Result<u64> {
    let topic = TopicName(Vec::with_capacity(fanwire::MAX_TOPIC + 1));
    handle::open(CSubscriber { subscriber, topic })
}

pub fn patterns(subscriber: *mut SubscriberHandle) -> Result<Patterns> {
    Ok(handle::enter::<CSubscriber>(id(subscriber))?.subscriber.patterns())
}

/// Subscribes to a topic, or to a pattern in which `*` stands for one part of a name and a final
/// `**` for one or more.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_subscribe(
    node: *mut NodeHandle,
    pattern: *const c_char,
    subscriber: *mut *mut SubscriberHandle,
) -> Status {
    // SAFETY: the header's contract.
    call(|| unsafe {
        write_handle(subscriber, || {
            open(nodes::node(id(node))?.subscribe(text(pattern, "pattern")?)?)
        })
    })
}

/// As `fanwire_subscribe`, with several patterns or with options.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_subscribe_with(
    node: *mut NodeHandle,
    subscription: *const SubscriptionOptions,
    subscriber: *mut *mut SubscriberHandle,
) -> Status {
    // SAFETY: the header's contract.
    call(|| unsafe {
        write_handle(subscriber, || {
            let options = required(subscription.as_ref(), "subscription")?;
            if options.reserved != [0; 8] {
                return Err(CallError::argument(
                    "`reserved` is not zero; zero the whole subscription before filling it in, or \
                     use the release of the library that the program was built for",
                ));
            }
            let patterns = texts(options.patterns, options.pattern_count, "patterns")?;
            let subscription = subscribing::subscription(
                patterns,
                options.flags,
                options.max_delay_ns,
                options.history,
            )?;
            open(nodes::node(id(node))?.subscribe_with(subscription)?)
        })
    })
}

/// Waits up to `timeout_ns` for one event. What it points to lasts until the next call on this
/// subscriber, a close included.
/// Errors: FANWIRE_TIMED_OUT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_receive(
    subscriber: *mut SubscriberHandle,
    timeout_ns: u64,
    event: *mut StreamEvent,
) -> Status {
    call(|| {
        // SAFETY: the header's contract.
        let place = required(unsafe { out(event) }, "event")?;
        let mut receiver = handle::enter::<CSubscriber>(id(subscriber))?;
        let (liveness, CSubscriber { subscriber, topic }) = (receiver.liveness(), &mut *receiver);
        place.write(wait_in_slices(&liveness, duration(timeout_ns), |slice| {
            let event = subscriber.recv_timeout(slice)?;
            topic.set(event.topic());
            topic.describe(event).ok_or(fanwire::Error::TimedOut)
        })?);
        // If another thread has closed the handle, the event's memory is freed when this call
        // returns.
        liveness.check()
    })
}

/// Waits up to `timeout_ns` for an event, and then gives `on_event` those that are waiting, at
/// most `limit` of them. Their number is left in `count` unless that is NULL; none is no failure.
/// `on_event` may publish, and may close any handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_poll(
    subscriber: *mut SubscriberHandle,
    limit: usize,
    timeout_ns: u64,
    on_event: OnEvent,
    context: *mut c_void,
    count: *mut usize,
) -> Status {
    let mut handled = 0;
    let status = call(|| {
        let on_event = required(on_event, "on_event")?;
        let mut receiver = handle::enter::<CSubscriber>(id(subscriber))?;
        let (liveness, CSubscriber { subscriber, topic }) = (receiver.liveness(), &mut *receiver);
        if subscribing::wait(subscriber, &liveness, timeout_ns)? {
            subscriber.poll_runs(
                limit,
                #[inline(always)]
                |event, begins_run| {
                    if begins_run {
                        topic.set(event.topic());
                    }
                    if let Some(event) = topic.describe(event).filter(|_| liveness.is_open()) {
                        handled += 1;
                        // SAFETY: the header's contract.
                        unsafe { on_event(context, &event) };
                    }
                },
            )?;
        }
        Ok(())
    });
    // SAFETY: the header's contract.
    if let Some(count) = unsafe { out(count) } {
        count.write(handled);
    }
    status
}

/// Waits up to `timeout_ns` until one of the node's `handles` has something to receive, and leaves
/// its index in `ready`. Each is a subscriber, a responder, replies or a watcher. It takes nothing,
/// and names handles that stay ready in turn. It counts as a call on each subscriber, so the last
/// event of each is no longer valid.
/// Errors: FANWIRE_TIMED_OUT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_node_wait_any(
    node: *mut NodeHandle,
    handles: *const *mut c_void,
    count: usize,
    timeout_ns: u64,
    ready: *mut usize,
) -> Status {
    call(|| {
        // SAFETY: the header's contract.
        let (handles, ready) = unsafe { (array(handles, count, "handles")?, out(ready)) };
        let ids: Vec<_> = handles.iter().map(|&handle| id(handle)).collect();
        required(ready, "ready")?.write(wait_any::<CSubscriber>(
            id(node),
            &ids,
            duration(timeout_ns),
        )?);
        Ok(())
    })
}

/// Unsubscribes, and frees the subscriber.
#[unsafe(no_mangle)]
pub extern "C" fn fanwire_subscriber_close(subscriber: *mut SubscriberHandle) -> Status {
    call(|| handle::close::<CSubscriber>(id(subscriber)))
}
