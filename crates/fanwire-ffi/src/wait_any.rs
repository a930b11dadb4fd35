//! Waiting on several handles of different kinds at once.

use std::time::Duration;

use fanwire::{Replies, Responder, Subscriber, Waitable, Watcher};

use crate::error::{CallError, Result};
use crate::handle::{self, ExclusiveRef, HandleKind};
use crate::nodes::node;
use crate::waiting::wait_in_slices;

/// A language's own kind of subscriber.
pub trait LanguageSubscriber: HandleKind {
    /// `None` if it has events that it has already taken from the queue.
    fn waitable(&mut self) -> Option<&mut Subscriber>;
}

enum Entered<S: HandleKind> {
    Subscriber(ExclusiveRef<S>),
    Responder(ExclusiveRef<Responder>),
    Replies(ExclusiveRef<Replies>),
    Watcher(ExclusiveRef<Watcher>),
}

impl<S: LanguageSubscriber> Entered<S> {
    fn new(id: u64) -> Result<Self> {
        Ok(match handle::tag(id) {
            tag if tag == S::TAG => Self::Subscriber(handle::enter(id)?),
            Responder::TAG => Self::Responder(handle::enter(id)?),
            Replies::TAG => Self::Replies(handle::enter(id)?),
            Watcher::TAG => Self::Watcher(handle::enter(id)?),
            _ => {
                return Err(CallError::argument(
                    "one of these cannot be waited on; pass subscribers, responders, replies and \
                     watchers",
                ));
            }
        })
    }

    fn waitable(&mut self) -> Option<&mut dyn Waitable> {
        Some(match self {
            Self::Subscriber(subscriber) => subscriber.waitable()?,
            Self::Responder(responder) => &mut **responder,
            Self::Replies(replies) => &mut **replies,
            Self::Watcher(watcher) => &mut **watcher,
        })
    }
}

/// Returns the index of a handle that has something to receive.
pub fn wait_any<S: LanguageSubscriber>(
    node_handle: u64,
    ids: &[u64],
    timeout: Duration,
) -> Result<usize> {
    let node = node(node_handle)?;
    // Each slice enters the handles again, and so notices one that has been closed.
    wait_in_slices(&node.liveness(), timeout, |slice| {
        let entered = ids.iter().map(|&id| Entered::<S>::new(id)).collect::<Result<Vec<_>>>();
        let mut entered = match entered {
            Ok(entered) => entered,
            Err(error) => return Ok(Err(error)),
        };
        if let Some(index) = entered.iter_mut().position(|it| it.waitable().is_none()) {
            return Ok(Ok(index));
        }
        let mut handles: Vec<_> = entered.iter_mut().filter_map(Entered::waitable).collect();
        node.wait_any(&mut handles, slice).map(Ok)
    })?
}
