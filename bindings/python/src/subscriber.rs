//! Receiving: one event, a batch, or all of them in a loop.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use fanwire::{Event, Order, Patterns, Subscription};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyString};

use crate::convert::{Time, at_least_one};
use crate::doorbell::Doorbell;
use crate::error::{CallResult, raise};
use crate::event::{Message, Payload, PendingEvent, StreamEvent};
use crate::handle::SharedHandle;
use crate::message_pool::MessagePool;
use crate::node::Node;
use crate::wait::Deadline;
use crate::wait_any::AsWaitable;

/// A loop that is written in C, such as `list`, would not hear Ctrl-C while messages keep coming.
const SIGNALS_EVERY: u32 = 4096;

#[derive(Debug)]
pub struct EventSource {
    subscriber: fanwire::Subscriber,
    /// The events that a batch took beyond a loss. Nothing else is read ahead, so that
    /// back-pressure and conflation see what the program has really had.
    pending: VecDeque<PendingEvent>,
    /// A run of messages shares one string.
    topic: (String, Py<PyString>),
    events: bool,
    latest: bool,
    zero_copy: bool,
}

impl AsWaitable for EventSource {
    fn as_waitable(&mut self) -> &mut dyn fanwire::Waitable {
        &mut self.subscriber
    }
}

impl EventSource {
    /// Takes up to `limit` events from the queue, and returns how many that was. Each message goes
    /// to `keep`, with its length, and any other event that is wanted to `pending`.
    #[inline(always)]
    fn poll(
        &mut self,
        py: Python<'_>,
        limit: usize,
        mut keep: impl FnMut(&mut VecDeque<PendingEvent>, Message, usize),
    ) -> fanwire::Result<usize> {
        let Self { subscriber, pending, topic: (name, string), events, zero_copy, .. } = self;
        subscriber.poll(limit, |event| {
            if event.topic() != name {
                event.topic().clone_into(name);
                *string = PyString::new(py, name).unbind();
            }
            let (topic, source) = (string.clone_ref(py), event.source());
            let stream_event = match event {
                Event::Message(message @ fanwire::Message { seq, data, .. }) => {
                    if let Ok(payload) = Payload::of(py, &message, *zero_copy) {
                        return keep(pending, Message { topic, payload, source, seq }, data.len());
                    }
                    // It has left the queue, and there is no memory for its copy.
                    StreamEvent::Loss { first: seq, last: seq }
                }
                Event::Start(start) => StreamEvent::Start { seq: start.seq },
                Event::Loss(loss) => StreamEvent::Loss { first: loss.first, last: loss.last },
                Event::End(end) => StreamEvent::End(end.reason),
                _ => return,
            };
            if *events || stream_event.is_error() {
                pending.push_back(PendingEvent::Other { topic, source, stream_event });
            }
        })
    }

    /// As `poll`, with the messages going to `pending` too.
    #[inline]
    fn take(&mut self, py: Python<'_>, limit: usize) -> fanwire::Result<usize> {
        let hides_replaced = self.latest && !self.events;
        self.poll(py, limit, |pending, message, _| {
            if hides_replaced && pending.back().is_some_and(|it| replaces(&message, it)) {
                pending.pop_back();
            }
            pending.push_back(PendingEvent::Message(message));
        })
    }

    /// Takes what is waiting until it has `limit`, and fails if it then has nothing.
    #[inline]
    fn fill(&mut self, py: Python<'_>, limit: usize) -> fanwire::Result<()> {
        // Unwanted events count towards the limit of `take`, but not towards this limit.
        while self.pending.len() < limit {
            let wanted = limit - self.pending.len();
            match self.take(py, wanted) {
                Ok(count) if count == wanted => {}
                Ok(_) if self.pending.is_empty() => return Err(fanwire::Error::WouldBlock),
                Err(error) if self.pending.is_empty() => return Err(error),
                _ => break,
            }
        }
        if self.latest && self.pending.len() == 1 && !self.pending[0].is_message() {
            // Under conflation, the message that replaced the lost messages comes straight after
            // the loss. If the node has closed instead, the next call says so.
            drop(self.take(py, 1));
        }
        Ok(())
    }

    #[inline]
    fn next(&mut self, py: Python<'_>) -> fanwire::Result<PendingEvent> {
        self.fill(py, 1)?;
        self.pending.pop_front().ok_or(fanwire::Error::WouldBlock)
    }

    /// Takes a batch. An event that is to be raised comes alone, after the messages before it.
    fn batch(&mut self, py: Python<'_>, limit: usize) -> fanwire::Result<Vec<PendingEvent>> {
        self.fill(py, limit)?;
        let returned = self.pending.iter().take_while(|it| self.events || it.is_message());
        let count = returned.take(limit).count().max(1);
        Ok(self.pending.drain(..count).collect())
    }

    fn wait(&mut self, slice: Duration) -> fanwire::Result<()> {
        if self.pending.is_empty() { self.subscriber.wait(slice) } else { Ok(()) }
    }
}

/// Whether `earlier` is the loss of just those messages that conflation replaced with this one.
fn replaces(message: &Message, earlier: &PendingEvent) -> bool {
    matches!(earlier, PendingEvent::Other { topic, source, stream_event: StreamEvent::Loss { last, .. } }
        if topic.is(&message.topic) && *source == message.source && last + 1 == message.seq)
}

/// The blocking half of `fanwire.Subscriber`.
#[pyclass(frozen, subclass, generic, module = "fanwire._native")]
#[derive(Debug)]
pub struct Subscriber {
    pub reader: SharedHandle<EventSource>,
    /// Apart from `reader`, which a waiting thread keeps to itself.
    patterns: Patterns,
    pool: MessagePool,
    events: bool,
    /// Counts the steps of loops. Racing threads may lose a count, which only delays a check for
    /// signals.
    steps: AtomicU32,
}

impl Subscriber {
    /// Whether an event has left the queue, and has yet to reach the program.
    pub fn has_pending(&self) -> bool {
        self.reader.now(|reader| Ok(!reader.pending.is_empty())).unwrap_or(false)
    }

    /// Whether `recv` would return or raise at once.
    pub fn has_wanted(&self, py: Python<'_>) -> bool {
        !self.reader.now(|reader| reader.fill(py, 1)).is_err_and(|failure| failure.is_delay())
    }

    /// The fast path: the next event is a message, and is waiting. Anything else, errors included,
    /// is left for `receive` to find.
    #[inline(always)]
    fn waiting_message<'py>(&self, py: Python<'py>) -> Option<PyResult<Bound<'py, PyAny>>> {
        let mut next = None;
        let _ = self.reader.now(|reader| match reader.pending.is_empty() {
            true => reader.poll(py, 1, |_, message, length| next = Some((message, length))),
            false => Ok(0),
        });
        let (message, length) = next?;
        Some(self.pool.wrap(py, message, length).map(Bound::into_any))
    }

    #[inline]
    fn receive<T>(
        &self,
        py: Python<'_>,
        timeout: Option<Time>,
        mut take: impl FnMut(&mut EventSource) -> fanwire::Result<T>,
    ) -> PyResult<CallResult<T>> {
        let mut deadline = Deadline::after(timeout);
        loop {
            match self.reader.now(&mut take) {
                Err(failure) if failure.is_delay() => {}
                outcome => return Ok(outcome),
            }
            let wait = |slice| self.reader.within(slice, |reader| reader.wait(slice));
            if let Err(failure) = deadline.wait(py, wait)? {
                return Ok(Err(failure));
            }
            // Events that are not wanted may keep this loop from ever waiting.
            py.check_signals()?;
        }
    }
}

#[pymethods]
impl Subscriber {
    #[new]
    #[pyo3(signature = (node, patterns, *, events, passive, latest, order, max_delay, history, zero_copy))]
    #[expect(clippy::too_many_arguments, reason = "they are Python's keywords")]
    fn new(
        node: &Bound<'_, Node>,
        patterns: Vec<String>,
        events: bool,
        passive: bool,
        latest: bool,
        order: &str,
        max_delay: Option<Time>,
        history: Option<u64>,
        zero_copy: bool,
    ) -> PyResult<Self> {
        let order = match order {
            "sequence" => Order::Sequence,
            "arrival" => Order::Arrival,
            _ => {
                let text = format!("order must be 'sequence' or 'arrival', not {order:?}");
                return Err(PyValueError::new_err(text));
            }
        };
        let mut subscription =
            Subscription::new(patterns).passive(passive).latest(latest).order(order);
        if let Some(Time(max_delay)) = max_delay {
            subscription =
                subscription.max_delay(Some(max_delay).filter(|&time| time < Duration::MAX));
        }
        if let Some(history) = history {
            subscription = subscription.history(history);
        }
        let (py, owner) = (node.py(), &node.get().owner);
        let subscriber = py.detach(|| owner.subscribe_with(subscription)).map_err(raise)?;
        let patterns = subscriber.patterns();
        let topic = (String::new(), PyString::new(py, "").unbind());
        let reader =
            EventSource { subscriber, pending: VecDeque::new(), topic, events, latest, zero_copy };
        let (reader, pool) =
            (SharedHandle::new("subscriber", owner, reader), MessagePool::new(py)?);
        Ok(Self { reader, patterns, pool, events, steps: 0.into() })
    }

    /// Waits for the next message, or event. Raises `TimedOutError` after `timeout`, and a
    /// `DeliveryError` unless it was made with `events=True`.
    #[pyo3(signature = (timeout = None))]
    fn recv<'py>(&self, py: Python<'py>, timeout: Option<Time>) -> PyResult<Bound<'py, PyAny>> {
        self.waiting_message(py).unwrap_or_else(|| {
            self.receive(py, timeout, |reader| reader.next(py))??.deliver(py, self.events)
        })
    }

    /// The next message, or event, if one is waiting, and otherwise `None`. It raises a
    /// `DeliveryError` as `recv` does.
    fn try_recv<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        if let Some(message) = self.waiting_message(py) {
            return message.map(Some);
        }
        match self.reader.now(|reader| reader.next(py)) {
            Err(failure) if failure.is_delay() => Ok(None),
            pending => pending?.deliver(py, self.events).map(Some),
        }
    }

    /// Waits as `recv` does, and returns all that are waiting, up to `limit`. A batch stops short
    /// of a loss, which the next call raises.
    #[pyo3(signature = (limit = 1024, timeout = None))]
    fn recv_batch<'py>(
        &self,
        py: Python<'py>,
        limit: i64,
        timeout: Option<Time>,
    ) -> PyResult<Bound<'py, PyList>> {
        let limit = at_least_one(limit)?;
        let batch = self.receive(py, timeout, |reader| reader.batch(py, limit))??;
        let batch = batch.into_iter().map(|pending| pending.deliver(py, self.events));
        PyList::new(py, batch.collect::<PyResult<Vec<_>>>()?)
    }

    fn __iter__(this: Bound<'_, Self>) -> PyResult<Bound<'_, Self>> {
        this.get().reader.check()?;
        Ok(this)
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let step = self.steps.load(Ordering::Relaxed).wrapping_add(1);
        self.steps.store(step, Ordering::Relaxed);
        if step.is_multiple_of(SIGNALS_EVERY) {
            py.check_signals()?;
        }
        if let Some(message) = self.waiting_message(py) {
            return message.map(Some);
        }
        match self.receive(py, None, |reader| reader.next(py))? {
            Err(failure) if failure.is_closed() => Ok(None),
            pending => pending?.deliver(py, self.events).map(Some),
        }
    }

    fn _add_patterns(&self, py: Python<'_>, patterns: Vec<String>) -> PyResult<()> {
        self.reader.check()?;
        py.detach(|| self.patterns.add(patterns)).map_err(raise)
    }

    fn _remove_patterns(&self, py: Python<'_>, patterns: Vec<String>) -> PyResult<usize> {
        self.reader.check()?;
        py.detach(|| self.patterns.remove(patterns)).map_err(raise)
    }

    /// Unsubscribes, and drops what is queued. A loop over it in another thread ends.
    fn close(&self, py: Python<'_>) {
        self.reader.close(py);
    }

    /// Whether `close` has been called.
    #[getter]
    fn closed(&self) -> bool {
        self.reader.is_closed()
    }

    /// Asks for `doorbell` to be rung at the next event. Returns whether it is safe to sleep until
    /// then.
    fn _arm(&self, doorbell: &Doorbell) -> PyResult<bool> {
        self.reader.arm(|reader| {
            reader.subscriber.wake_on_event(&doorbell.waker)?;
            Ok(matches!(reader.wait(Duration::ZERO), Err(fanwire::Error::TimedOut)))
        })
    }
}
