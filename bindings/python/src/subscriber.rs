//! Receiving: one event, a batch, or all of them in a loop.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use fanwire::{Event, Order, Subscription};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyString};

use crate::bell::Bell;
use crate::convert::{Time, at_least_one, to_bytes};
use crate::error::{Outcome, raise};
use crate::event::{Message, News, Taken};
use crate::node::Node;
use crate::slot::Slot;
use crate::spares::Spares;
use crate::wait::Deadline;

/// A loop that is written in C, such as `list`, would not hear Ctrl-C while messages keep coming.
const SIGNALS_EVERY: u32 = 4096;

#[derive(Debug)]
struct Reader {
    subscriber: fanwire::Subscriber,
    /// What a batch took beyond a loss. Nothing else is read ahead, so that back-pressure and
    /// conflation see what the program has really had.
    taken: VecDeque<Taken>,
    /// A run of messages shares one string.
    topic: (String, Py<PyString>),
    events: bool,
    latest: bool,
}

impl Reader {
    /// Takes up to `limit` events from the queue, and returns how many that was. Each message goes
    /// to `keep`, with its length, and any other event that is wanted to `taken`.
    #[inline(always)]
    fn poll(
        &mut self,
        py: Python<'_>,
        limit: usize,
        mut keep: impl FnMut(&mut VecDeque<Taken>, Message, usize),
    ) -> fanwire::Result<usize> {
        let Self { subscriber, taken, topic: (name, string), events, .. } = self;
        subscriber.poll(limit, |event| {
            if event.topic() != name {
                event.topic().clone_into(name);
                *string = PyString::new(py, name).unbind();
            }
            let (topic, source) = (string.clone_ref(py), event.source());
            let news = match event {
                Event::Message(fanwire::Message { seq, data: bytes, .. }) => {
                    if let Ok(data) = to_bytes(py, bytes).map(Bound::unbind) {
                        return keep(taken, Message { topic, data, source, seq }, bytes.len());
                    }
                    // It has left the queue, and there is no memory for its copy.
                    News::Loss { first: seq, last: seq }
                }
                Event::Start(start) => News::Start { seq: start.seq },
                Event::Loss(loss) => News::Loss { first: loss.first, last: loss.last },
                Event::End(end) => News::End(end.reason),
                _ => return,
            };
            if *events || news.is_bad() {
                taken.push_back(Taken::Other { topic, source, news });
            }
        })
    }

    /// As `poll`, with the messages going to `taken` too.
    #[inline]
    fn take(&mut self, py: Python<'_>, limit: usize) -> fanwire::Result<usize> {
        let hides_replaced = self.latest && !self.events;
        self.poll(py, limit, |taken, message, _| {
            if hides_replaced && taken.back().is_some_and(|it| replaces(&message, it)) {
                taken.pop_back();
            }
            taken.push_back(Taken::Message(message));
        })
    }

    /// Takes what is waiting until it has `limit`, and fails if it then has nothing.
    #[inline]
    fn fill(&mut self, py: Python<'_>, limit: usize) -> fanwire::Result<()> {
        // Events that are not wanted count towards the limit of a take, but not of this.
        while self.taken.len() < limit {
            let wanted = limit - self.taken.len();
            match self.take(py, wanted) {
                Ok(count) if count == wanted => {}
                Ok(_) if self.taken.is_empty() => return Err(fanwire::Error::WouldBlock),
                Err(error) if self.taken.is_empty() => return Err(error),
                _ => break,
            }
        }
        if self.latest && self.taken.len() == 1 && !self.taken[0].is_message() {
            // The message that makes a loss harmless comes straight after it. If the node has
            // closed instead, the next call says so.
            drop(self.take(py, 1));
        }
        Ok(())
    }

    #[inline]
    fn next(&mut self, py: Python<'_>) -> fanwire::Result<Taken> {
        self.fill(py, 1)?;
        self.taken.pop_front().ok_or(fanwire::Error::WouldBlock)
    }

    /// What is to be raised comes alone, after the messages before it.
    fn batch(&mut self, py: Python<'_>, limit: usize) -> fanwire::Result<Vec<Taken>> {
        self.fill(py, limit)?;
        let returned = self.taken.iter().take_while(|it| self.events || it.is_message());
        let count = returned.take(limit).count().max(1);
        Ok(self.taken.drain(..count).collect())
    }

    fn wait(&mut self, slice: Duration) -> fanwire::Result<()> {
        if self.taken.is_empty() { self.subscriber.wait(slice) } else { Ok(()) }
    }
}

/// Whether `earlier` is the loss of just those messages that conflation replaced with this one.
fn replaces(message: &Message, earlier: &Taken) -> bool {
    matches!(earlier, Taken::Other { topic, source, news: News::Loss { last, .. } }
        if topic.is(&message.topic) && *source == message.source && last + 1 == message.seq)
}

/// The blocking half of `fanwire.Subscriber`.
#[pyclass(frozen, subclass, generic, module = "fanwire._native")]
#[derive(Debug)]
pub struct Subscriber {
    reader: Slot<Reader>,
    spares: Spares,
    events: bool,
    /// Threads may lose each other's steps, which only delays a look at the signals.
    steps: AtomicU32,
}

impl Subscriber {
    /// The usual case, by a shorter way: the next event is a message, and is waiting. Whatever
    /// else there is, errors included, is left for the longer way to find.
    #[inline(always)]
    fn waiting_message<'py>(&self, py: Python<'py>) -> Option<PyResult<Bound<'py, PyAny>>> {
        let mut next = None;
        let _ = self.reader.now(|reader| match reader.taken.is_empty() {
            true => reader.poll(py, 1, |_, message, length| next = Some((message, length))),
            false => Ok(0),
        });
        let (message, length) = next?;
        Some(self.spares.wrap(py, message, length).map(Bound::into_any))
    }

    #[inline]
    fn receive<T>(
        &self,
        py: Python<'_>,
        timeout: Option<Time>,
        mut take: impl FnMut(&mut Reader) -> fanwire::Result<T>,
    ) -> PyResult<Outcome<T>> {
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
    #[pyo3(signature = (node, patterns, *, events, passive, latest, order, max_delay, history))]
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
    ) -> PyResult<Self> {
        let order = match order {
            "sequence" => Order::Sequence,
            "arrival" => Order::Arrival,
            _ => {
                let text = format!("order must be 'sequence' or 'arrival', not {order:?}");
                return Err(PyValueError::new_err(text));
            }
        };
        let mut terms = Subscription::new(patterns).passive(passive).latest(latest).order(order);
        if let Some(Time(max_delay)) = max_delay {
            terms = terms.max_delay(Some(max_delay).filter(|&time| time < Duration::MAX));
        }
        if let Some(history) = history {
            terms = terms.history(history);
        }
        let (py, owner) = (node.py(), &node.get().owner);
        let subscriber = py.detach(|| owner.subscribe_with(terms)).map_err(raise)?;
        let topic = (String::new(), PyString::new(py, "").unbind());
        let reader = Reader { subscriber, taken: VecDeque::new(), topic, events, latest };
        let (reader, spares) = (Slot::new("subscriber", owner, reader), Spares::new(py)?);
        Ok(Self { reader, spares, events, steps: 0.into() })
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
            taken => taken?.deliver(py, self.events).map(Some),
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
        let batch = batch.into_iter().map(|taken| taken.deliver(py, self.events));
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
            taken => taken?.deliver(py, self.events).map(Some),
        }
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

    /// Has `bell` rung at the next event. Returns whether it is safe to sleep until then.
    fn _arm(&self, bell: &Bell) -> PyResult<bool> {
        self.reader.arm(|reader| {
            reader.subscriber.wake_on_event(&bell.waker)?;
            Ok(matches!(reader.wait(Duration::ZERO), Err(fanwire::Error::TimedOut)))
        })
    }
}
