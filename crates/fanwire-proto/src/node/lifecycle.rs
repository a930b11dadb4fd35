//! Whether a node is open, and how long a closing node lingers for its subscribers.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::base::ids::NodeId;
use crate::base::time::Time;
use crate::session::publisher::Outbound;
use crate::session::subscriber::Inbound;

/// The longest wait for passive subscribers, and for publishers to confirm that this node has left.
const SHORT_LINGER: Duration = Duration::from_millis(250);

/// How often a closing node looks at its waits, if no packet comes.
const CLOSING_TICK: Duration = Duration::from_millis(2);

#[derive(Debug)]
enum Phase {
    Open,
    Closing {
        began: Time,
        /// Since when nothing has been waiting to be sent. The linger counts from here.
        drained_since: Option<Time>,
    },
    /// With the subscribers that had not confirmed everything.
    Closed(Vec<NodeId>),
}

#[derive(Debug)]
pub(super) struct Lifecycle {
    phase: Phase,
    linger: Duration,
    /// Subscribers that count as unconfirmed, and get no second linger.
    given_up: BTreeSet<NodeId>,
}

impl Lifecycle {
    pub fn new(linger: Duration) -> Self {
        Self { phase: Phase::Open, linger, given_up: BTreeSet::new() }
    }

    pub fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Open)
    }

    #[inline]
    pub fn closed(&self) -> Option<&[NodeId]> {
        if let Phase::Closed(unconfirmed) = &self.phase { Some(unconfirmed) } else { None }
    }

    pub fn give_up_on(&mut self, node: NodeId) {
        self.given_up.insert(node);
    }

    pub fn begin_closing(&mut self, now: Time) {
        self.phase = Phase::Closing { began: now, drained_since: None };
    }

    /// When to look again, which is never for an open node. `None` if the node is to stop now.
    #[inline]
    pub fn linger_until(
        &mut self,
        now: Time,
        outbound: &mut Outbound,
        inbound: &Inbound,
    ) -> Option<Time> {
        let Phase::Closing { began, drained_since } = &mut self.phase else {
            return Some(Time::NEVER);
        };
        let (is_drained, stays_for_history) = outbound.data_plane.poll_close(now);
        *drained_since = is_drained.then(|| drained_since.unwrap_or(now));

        let unconfirmed = outbound.unconfirmed().into_iter();
        let waits = unconfirmed.map(|(node, is_binding)| {
            let waits_in_full = is_binding && !self.given_up.contains(&node);
            if waits_in_full { self.linger } else { self.linger.min(SHORT_LINGER) }
        });
        let wait = waits.max().unwrap_or_default();
        let is_over = drained_since.is_some_and(|since| now - since >= wait)
            && (inbound.has_left() || now - *began >= SHORT_LINGER);
        if is_over { stays_for_history } else { Some(now + CLOSING_TICK) }
    }

    pub fn stop(&mut self, outbound: &Outbound) {
        let unconfirmed = outbound.unconfirmed().into_iter();
        self.given_up.extend(unconfirmed.filter_map(|(node, binding)| binding.then_some(node)));
        self.phase = Phase::Closed(self.given_up.iter().copied().collect());
    }
}
