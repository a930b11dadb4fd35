//! Times token rounds from the packets: from a sender's ack request until the region's leader sends
//! an aggregate ack that confirms all that the request announced.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use fanwire_proto::Time;
use fanwire_proto::wire::{Packet, Regional};
use fanwire_sim::{Datagram, NodeKey, Sim};

#[derive(Debug, Default)]
pub(super) struct TokenRounds {
    /// When each unanswered ack request was sent, and how many packets had been sent by then.
    open: VecDeque<(Time, u64)>,
    total: Duration,
    count: u32,
}

impl TokenRounds {
    /// `observer` is any one receiver, so that a multicast ack request is seen once.
    pub fn watch(sim: &mut Sim, sender: NodeKey, observer: NodeKey) -> Rc<RefCell<TokenRounds>> {
        let token_rounds = Rc::<RefCell<TokenRounds>>::default();
        let shared = token_rounds.clone();
        sim.faults().intercept(move |hop| {
            if hop.to == sender || (hop.to == observer && hop.datagram.from == sender) {
                shared.borrow_mut().see(&hop.datagram);
            }
            true
        });
        token_rounds
    }

    fn see(&mut self, datagram: &Datagram) {
        match datagram.packet() {
            Some(Packet::Regional(Regional::AckRequest(call))) if call.reply => {
                self.open.push_back((datagram.sent_at, call.sent));
            }
            Some(Packet::Regional(Regional::Aggregate(aggregate))) => {
                let confirmed = aggregate.acks.iter().map(|ack| ack.received.value).min();
                let answered = self.open.partition_point(|&(_, sent)| Some(sent) <= confirmed);
                for (called, _) in self.open.drain(..answered) {
                    self.total += datagram.sent_at - called;
                    self.count += 1;
                }
            }
            _ => {}
        }
    }

    pub fn mean(&self) -> Option<Duration> {
        self.total.checked_div(self.count)
    }
}
