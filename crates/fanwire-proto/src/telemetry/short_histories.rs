//! The unread reports of histories that were cut short.
//!
//! One subscription can cause a report for each of a million topics. They are kept apart from other
//! notices, which they would push out, and those that do not fit are counted.

use std::collections::{BTreeMap, VecDeque};

use super::Notice;
use crate::base::ids::{NodeId, SubscriptionId};

/// How many unread reports name their topic.
const NAMED: usize = 16;

/// How many pairs of publisher and subscription have a count of their own.
const COUNTED: usize = 256;

#[derive(Debug, Default)]
pub(crate) struct ShortHistories {
    named: VecDeque<Notice>,
    counts: BTreeMap<(NodeId, SubscriptionId), u64>,
    /// The topics of all further pairs.
    others: u64,
}

impl ShortHistories {
    pub fn report(
        &mut self,
        publisher: NodeId,
        subscription: SubscriptionId,
        named: impl FnOnce() -> Notice,
    ) {
        let key = (publisher, subscription);
        if self.named.len() < NAMED {
            self.named.push_back(named());
        } else if self.counts.len() < COUNTED || self.counts.contains_key(&key) {
            *self.counts.entry(key).or_default() += 1;
        } else {
            self.others += 1;
        }
    }

    pub fn next_notice(&mut self) -> Option<Notice> {
        self.named.pop_front().or_else(|| {
            let (publisher, topics) = match self.counts.pop_first() {
                Some(((publisher, _), topics)) => (Some(publisher), topics),
                None => (None, std::mem::take(&mut self.others)),
            };
            (topics > 0).then_some(Notice::MoreHistoriesCutShort { publisher, topics })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::ids::SubscriptionId;
    use crate::telemetry::Telemetry;

    fn named(publisher: NodeId) -> Notice {
        Notice::HistoryCutShort {
            publisher,
            topic: "t".into(),
            asked: 10,
            retained: 1,
            first: 2,
            name: String::new(),
        }
    }

    fn report(telemetry: &mut Telemetry, publisher: NodeId, subscription: u64) {
        telemetry
            .short_histories
            .report(publisher, SubscriptionId(subscription), || named(publisher));
    }

    fn read_all(telemetry: &mut Telemetry) -> Vec<Notice> {
        std::iter::from_fn(|| telemetry.next_incident()).map(Notice::from).collect()
    }

    #[test]
    fn short_histories_of_many_topics_are_all_counted_and_push_nothing_out() {
        let (mut telemetry, publisher) = (Telemetry::default(), NodeId::from(7));
        telemetry.report(Notice::TooManyNodes);
        (0..1000).for_each(|_| report(&mut telemetry, publisher, 1));
        (0..500).for_each(|_| report(&mut telemetry, publisher, 2));

        let more = |topics| Notice::MoreHistoriesCutShort { publisher: Some(publisher), topics };
        let expected =
            [vec![Notice::TooManyNodes], vec![named(publisher); 16], vec![more(984), more(500)]];
        assert_eq!(read_all(&mut telemetry), expected.concat());
        report(&mut telemetry, publisher, 3);
        assert_eq!(read_all(&mut telemetry), [named(publisher)]);
    }

    #[test]
    fn short_histories_of_many_publishers_are_all_counted_in_bounded_memory() {
        let mut telemetry = Telemetry::default();
        (0..1000).for_each(|publisher| report(&mut telemetry, publisher.into(), 1));
        let notices = read_all(&mut telemetry);
        let (last, singles) = notices.split_last().unwrap();
        assert_eq!(singles.len(), NAMED + COUNTED);
        let topics = 1000 - singles.len() as u64;
        assert_eq!(*last, Notice::MoreHistoriesCutShort { publisher: None, topics });
    }
}
