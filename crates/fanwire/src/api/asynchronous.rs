//! The calls of the feature `tokio`. The node's own thread does the work and wakes the tasks, so
//! its timers never depend on a runtime.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::Stream;
use tokio::task::coop::poll_proceed;

use super::node::Node;
use super::publisher::Publisher;
use super::subscriber::Subscriber;
use super::views::Views;
use crate::error::{Error, Result};
use crate::runtime::driver::Driver;
use crate::runtime::queues::event::{End, Event, Loss, Message, Start};
use crate::runtime::queues::view_queue::View;
use crate::runtime::shutdown::Outcome;
use crate::sync::Signal;

/// `Driver::wait_for`, for a task. A task whose attempts always succeed still yields to the runtime
/// when tokio's budget is spent.
pub(crate) fn poll_attempt<T>(
    driver: &Driver,
    signal: &Signal,
    cx: &mut Context<'_>,
    mut attempt: impl FnMut() -> Result<T>,
) -> Poll<Result<T>> {
    driver.check_process()?;
    driver.needs_thread()?;
    let budget = ready!(poll_proceed(cx));
    let mut result = attempt();
    if matches!(result, Err(Error::WouldBlock)) {
        signal.wake_later(cx.waker());
        // The flag is read before the attempt, so that the attempt sees what a stopped node left
        // behind.
        let stopped = driver.is_stopped();
        result = match attempt() {
            Err(Error::WouldBlock) if stopped => Err(Error::Closed),
            Err(Error::WouldBlock) => return Poll::Pending,
            result => result,
        };
    }
    budget.made_progress();
    Poll::Ready(result)
}

impl Publisher {
    /// As [`publish`](Self::publish), but yields while the pace holds the publisher back. If the
    /// future is dropped before it completes, nothing has been published.
    ///
    /// # Errors
    ///
    /// [`Error::MessageTooLarge`] or [`Error::Closed`]; [`Error::Conflict`] on a caller-driven
    /// node.
    pub async fn publish_async(&mut self, data: &[u8]) -> Result<()> {
        let (this, driver) = (&*self, &self.driver);
        poll_fn(|cx| poll_attempt(driver, &driver.progress, cx, || this.try_send(data, false)))
            .await
    }

    /// As [`wait_for_subscribers`](Self::wait_for_subscribers), with no time limit of its own.
    ///
    /// # Errors
    ///
    /// [`Error::Closed`], or [`Error::Conflict`] on a caller-driven node.
    pub async fn wait_for_subscribers_async(&self, count: usize) -> Result<()> {
        let driver = &self.driver;
        poll_fn(|cx| poll_attempt(driver, &driver.progress, cx, || self.has_subscribers(count)))
            .await
    }
}

impl Subscriber {
    fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        let Self { driver, events } = self;
        let state = events.queue.state.clone();
        poll_attempt(driver, &state.arrived, cx, || {
            events.has_event(driver).then_some(()).ok_or(Error::WouldBlock)
        })
    }

    /// As [`recv`](Self::recv), with no copy. If the future is dropped, no event is lost.
    ///
    /// # Errors
    ///
    /// [`Error::Closed`], or [`Error::Conflict`] on a caller-driven node.
    pub async fn recv_async(&mut self) -> Result<Event<'_>> {
        poll_fn(|cx| self.poll_event(cx)).await?;
        Ok(self.events.take())
    }

    /// The events as a [`Stream`], which ends when the node has closed.
    ///
    /// # Errors
    ///
    /// [`Error::Conflict`] on a caller-driven node.
    pub fn into_stream(self) -> Result<EventStream> {
        self.driver.needs_thread().map(|()| EventStream(self))
    }
}

impl Views {
    /// As [`recv`](Self::recv). If the future is dropped, no view is lost.
    ///
    /// # Errors
    ///
    /// [`Error::Closed`], or [`Error::Conflict`] on a caller-driven node.
    pub async fn recv_async(&mut self) -> Result<View> {
        poll_fn(|cx| poll_attempt(&self.driver, &self.queue.posted, cx, || self.take())).await
    }
}

impl Node {
    /// As [`close`](Self::close), on one of tokio's blocking threads. Dropping a node closes it
    /// too, but blocks the task meanwhile.
    pub async fn close_async(self) -> Outcome {
        let unknown = Outcome { unconfirmed: vec![self.id()], ..Outcome::default() };
        match tokio::runtime::Handle::try_current() {
            Ok(runtime) => runtime.spawn_blocking(move || self.close()).await.unwrap_or(unknown),
            Err(_) => self.close(),
        }
    }
}

/// A subscription's events, from [`Subscriber::into_stream`]. Dropping it unsubscribes.
#[derive(Debug)]
pub struct EventStream(Subscriber);

impl Stream for EventStream {
    type Item = OwnedEvent;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<OwnedEvent>> {
        self.0.poll_event(cx).map(|open| open.ok().map(|()| self.0.events.take().into()))
    }
}

/// A copy of an [`Event`] that can be kept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OwnedEvent {
    /// The event, with an empty topic and an empty message.
    skeleton: Event<'static>,
    topic: String,
    data: Vec<u8>,
}

fn with_contents<'a>(event: Event<'_>, topic: &'a str, data: &'a [u8]) -> Event<'a> {
    match event {
        Event::Start(Start { source, seq, .. }) => Event::Start(Start { topic, source, seq }),
        Event::Message(Message { source, seq, .. }) => {
            Event::Message(Message { topic, source, seq, data, buffer: Default::default() })
        }
        Event::Loss(Loss { source, first, last, .. }) => {
            Event::Loss(Loss { topic, source, first, last })
        }
        Event::End(End { source, reason, .. }) => Event::End(End { topic, source, reason }),
    }
}

impl From<Event<'_>> for OwnedEvent {
    fn from(event: Event<'_>) -> Self {
        let data =
            if let Event::Message(message) = event { message.data.into() } else { Vec::new() };
        Self { skeleton: with_contents(event, "", &[]), topic: event.topic().into(), data }
    }
}

impl OwnedEvent {
    /// The event, to match on.
    pub fn event(&self) -> Event<'_> {
        with_contents(self.skeleton, &self.topic, &self.data)
    }

    /// A message's bytes, with no further copy; `None` for any other event.
    pub fn into_data(self) -> Option<Vec<u8>> {
        matches!(self.skeleton, Event::Message(_)).then_some(self.data)
    }
}
