//! A stream whose receivers want different topics.
//!
//! An *audience* is a set of receivers. Topic `k` is for audience `k` modulo their number. The
//! first audience is everyone, and each other is about half of the receivers; no two are the same.

use super::control::RoundPlan;
use super::rotation::{audience_prefix, messages_on};
use crate::limits::{MAX_TOPICS, max_audiences};

/// It is odd, so its multiples differ in their low bits, and each bit is set in about half of them.
const SCATTER: u64 = 0x9e37_79b9_7f4a_7c15;

/// One bit for each receiver. Beyond 64, receivers share bits.
fn everyone(receivers: usize) -> u64 {
    u64::MAX.checked_shr(64 - receivers.min(64) as u32).unwrap_or(0)
}

/// The members of each audience, as bits.
#[derive(Debug)]
pub(crate) struct Audiences {
    members: Vec<u64>,
    receivers: usize,
}

impl Audiences {
    pub fn new(count: usize, receivers: usize) -> Audiences {
        let all = (0..).map(|index: u64| !index.wrapping_mul(SCATTER) & everyone(receivers));
        let members =
            all.filter(|&bits| bits != 0).take(count.min(max_audiences(receivers))).collect();
        Audiences { members, receivers }
    }

    /// Whether the receiver with this index wants the topic with this index.
    fn wants(&self, receiver: usize, topic: usize) -> bool {
        self.members[topic % self.members.len()] >> (receiver % 64) & 1 == 1
    }

    pub fn receivers_of(&self, topic: usize) -> usize {
        (0..self.receivers).filter(|&receiver| self.wants(receiver, topic)).count()
    }
}

/// One receiver's part of a round.
#[derive(Debug)]
pub(crate) struct Share {
    audiences: Audiences,
    receiver: usize,
    topics: usize,
    sent_before: u64,
}

impl Share {
    /// `None` unless the plan has several audiences, and names this node among their receivers.
    pub fn of(node: u64, plan: &RoundPlan) -> Option<Share> {
        let receiver = plan.receivers.iter().position(|&id| id == node)?;
        (plan.audiences > 1).then(|| Share {
            audiences: Audiences::new(plan.audiences, plan.receivers.len()),
            receiver,
            topics: plan.topics.min(MAX_TOPICS),
            sent_before: plan.sent_before,
        })
    }

    /// The patterns of the receiver's topics, without the run's prefix.
    pub fn patterns(&self) -> impl Iterator<Item = String> {
        let own = self.wanted(self.audiences.members.len());
        own.map(|audience| format!("{}.*", audience_prefix(audience)))
    }

    /// How many of the round's first `sent` messages are for the receiver.
    pub fn messages(&self, sent: u64) -> u64 {
        let after = |sent, topic| messages_on(topic, self.topics, self.sent_before + sent);
        self.wanted(self.topics).map(|topic| after(sent, topic) - after(0, topic)).sum()
    }

    fn wanted(&self, topics: usize) -> impl Iterator<Item = usize> {
        (0..topics).filter(|&topic| self.audiences.wants(self.receiver, topic))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn three_receivers_make_all_seven_audiences() {
        assert_eq!(BTreeSet::from_iter(Audiences::new(7, 3).members), BTreeSet::from_iter(1..=7));
    }

    #[test]
    fn each_of_sixteen_receivers_is_in_about_half_of_a_thousand_audiences() {
        let audiences = Audiences::new(1000, 16);
        assert_eq!(BTreeSet::from_iter(&audiences.members).len(), 1000);
        for receiver in 0..16 {
            let wanted = (0..1000).filter(|&topic| audiences.wants(receiver, topic)).count();
            assert!((450..=550).contains(&wanted), "receiver {receiver} wants {wanted}");
        }
    }

    #[test]
    fn a_receiver_is_owed_the_messages_of_its_own_topics_in_this_round() {
        let share =
            Share { audiences: Audiences::new(3, 2), receiver: 1, topics: 5, sent_before: 3 };
        for sent in 0..20 {
            let is_owed = |&index: &usize| share.audiences.wants(1, index % 5);
            assert_eq!(share.messages(sent as u64), (3..3 + sent).filter(is_owed).count() as u64);
        }
    }
}
