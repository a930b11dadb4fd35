//! The streams that `sub` has seen: which are still open, and what went wrong with them.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use fanwire::{EndReason, Event, Loss, NodeId};

use crate::common::io::say;
use crate::common::text::counted;

/// A subscriber that cannot keep up loses all the time, and listing each range would slow it more.
const LOSS_LINES_PER_SECOND: u32 = 10;

/// What decides exit code 3. It is shared, so that it outlives a run that is left blocked.
#[derive(Default)]
pub struct Losses {
    messages_lost: AtomicU64,
    is_tail_missing: AtomicBool,
}

impl Losses {
    pub fn messages_lost(&self) -> u64 {
        self.messages_lost.load(Relaxed)
    }

    /// Whether a publisher has vanished or aborted.
    pub fn is_tail_missing(&self) -> bool {
        self.is_tail_missing.load(Relaxed)
    }
}

pub struct StreamTracker {
    open: HashSet<(NodeId, String)>,
    any_seen: bool,
    /// The stream of the last message, known to be open, so that most messages need no look-up.
    latest: (Option<NodeId>, String),
    losses: Arc<Losses>,
    second_began: Instant,
    losses_this_second: u32,
}

impl StreamTracker {
    pub fn new(losses: Arc<Losses>) -> Self {
        Self {
            open: HashSet::new(),
            any_seen: false,
            latest: (None, String::new()),
            losses,
            second_began: Instant::now(),
            losses_this_second: 0,
        }
    }

    pub fn any_seen(&self) -> bool {
        self.any_seen
    }

    pub fn have_all_ended(&self) -> bool {
        self.any_seen && self.open.is_empty()
    }

    /// Records an event. Losses and streams that were cut short are reported on standard error.
    pub fn on_event(&mut self, event: &Event<'_>) {
        match event {
            Event::Start(start) => {
                self.any_seen = true;
                self.open.insert((start.source, start.topic.to_owned()));
            }
            Event::Message(message) => self.reopen(message.source, message.topic),
            Event::Loss(loss) => {
                self.reopen(loss.source, loss.topic);
                self.losses.messages_lost.fetch_add(loss.count(), Relaxed);
                self.report_loss(loss);
            }
            Event::End(end) => {
                self.open.remove(&(end.source, end.topic.to_owned()));
                if self.open.len() < self.open.capacity() / 8 {
                    self.open.shrink_to_fit();
                }
                self.latest.0 = None;
                let what = match end.reason {
                    EndReason::Closed => return,
                    EndReason::Timeout => "vanished; its last messages may be missing",
                    _ => "aborted; it stopped before its input was done",
                };
                self.losses.is_tail_missing.store(true, Relaxed);
                say!("publisher {} of {} {what}", end.source, end.topic);
            }
            _ => {}
        }
    }

    /// A publisher that vanished and comes back continues its stream, with no second start.
    fn reopen(&mut self, source: NodeId, topic: &str) {
        if !self.losses.is_tail_missing()
            || (self.latest.0 == Some(source) && self.latest.1 == topic)
        {
            return;
        }
        self.latest = (Some(source), topic.to_owned());
        if self.open.insert((source, topic.to_owned())) {
            say!("publisher {source} of {topic} is back");
        }
    }

    fn report_loss(&mut self, loss: &Loss<'_>) {
        if self.second_began.elapsed() >= Duration::from_secs(1) {
            (self.second_began, self.losses_this_second) = (Instant::now(), 0);
        }
        self.losses_this_second += 1;
        let Loss { topic, source, first, last, .. } = loss;
        if self.losses_this_second <= LOSS_LINES_PER_SECOND {
            let messages = counted(loss.count(), "message");
            say!("lost {messages} of {topic} from {source}, numbers {first} to {last}");
        } else if self.losses_this_second == LOSS_LINES_PER_SECOND + 1 {
            say!("more losses follow than are listed here; --json has every one");
        }
    }
}
