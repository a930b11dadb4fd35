//! A node's own counters, and their form in a listing (wire format, "Statistics").

use std::time::Duration;

use super::counters::Counters;
use super::subscriber_stats::SubscriberStats;
use crate::wire::{CounterValue, List, ListWriter, ListedSubscriber, Listing};

/// What a node has done, by its own account.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// The node's clock when it answered. Only the difference between two answers has a meaning.
    pub clock: Duration,
    /// How many topics it has.
    pub topic_count: u64,
    /// Its counters. Those that its release lacks are 0.
    pub counters: Counters,
    /// The nodes that subscribe to its topics, in order of id.
    pub subscribers: Vec<SubscriberStats>,
}

fn micros(time: Duration) -> u64 {
    time.as_micros().try_into().unwrap_or(u64::MAX)
}

/// Gives each value in turn, and then 0 for those that the sender's release lacks.
fn reader(values: List<'_, CounterValue>) -> impl FnMut() -> u64 {
    let mut values = values.iter();
    move || values.next().map_or(0, |value| value.0)
}

impl Statistics {
    /// Writes the node's own counters, or nothing unless all fit.
    pub(crate) fn write_own(&self, list: &mut ListWriter<'_>) -> bool {
        let counters = self.counters.iter().map(|(_, value)| value);
        let mut values = [micros(self.clock), self.topic_count].into_iter().chain(counters);
        let fits = values.all(|value| list.push(&CounterValue(value)));
        if !fits {
            list.clear();
        }
        fits
    }

    pub(crate) fn write_subscriber(stats: &SubscriberStats, list: &mut ListWriter<'_>) -> bool {
        let values = [
            stats.lag_packets,
            stats.naks,
            stats.naks_refused,
            stats.requested_packets,
            stats.repair_packets,
            micros(stats.round_trip),
            micros(stats.held_back),
            stats.left_behind,
        ];
        let (&SubscriberStats { id, address, reception, .. }, mut buffer) = (stats, Vec::new());
        let values = List::of(values.map(CounterValue), &mut buffer);
        list.push(&ListedSubscriber { id, address, reception, values })
    }

    /// `None` if the page lacks the node's own counters.
    pub(crate) fn read_own(page: &Listing<'_>) -> Option<Self> {
        page.values.iter().next()?;
        let mut next = reader(page.values);
        Some(Self {
            clock: Duration::from_micros(next()),
            topic_count: next(),
            counters: Counters::from_fn(next),
            subscribers: Vec::new(),
        })
    }

    pub(crate) fn read_subscribers(&mut self, page: &Listing<'_>) {
        self.subscribers.extend(page.subscribers.iter().map(|listed| {
            let mut next = reader(listed.values);
            SubscriberStats {
                id: listed.id,
                address: listed.address,
                reception: listed.reception,
                lag_packets: next(),
                naks: next(),
                naks_refused: next(),
                requested_packets: next(),
                repair_packets: next(),
                round_trip: Duration::from_micros(next()),
                held_back: Duration::from_micros(next()),
                left_behind: next(),
            }
        }));
    }

    /// A subscriber that joins between two pages makes another appear on both.
    pub(crate) fn drop_repeats(&mut self) {
        self.subscribers.sort_by_key(|stats| stats.id);
        self.subscribers.dedup_by_key(|stats| stats.id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::reception::Reception;
    use crate::wire::ListKind;

    #[test]
    fn figures_keep_their_places_and_a_release_may_have_more_or_fewer() {
        let [own, theirs, listed] = &mut [vec![], vec![], vec![]];
        let (id, address) = (7.into(), "10.77.0.2:7700".parse().unwrap());
        let values = List::of((1..=20).map(CounterValue), theirs);
        let subscriber = ListedSubscriber { id, address, reception: Reception::Tcp, values };
        let page = Listing {
            values: List::of((1..=4).map(CounterValue), own),
            subscribers: List::of([subscriber], listed),
            ..Listing::empty(ListKind::Statistics, 0)
        };
        let mut read = Statistics::read_own(&page).unwrap();
        read.read_subscribers(&page);

        let counters =
            Counters { messages_published: 3, messages_delivered: 4, ..Counters::default() };
        let stats = SubscriberStats {
            id,
            address,
            reception: Reception::Tcp,
            lag_packets: 1,
            naks: 2,
            naks_refused: 3,
            requested_packets: 4,
            repair_packets: 5,
            round_trip: Duration::from_micros(6),
            held_back: Duration::from_micros(7),
            left_behind: 8,
        };
        let (clock, subscribers) = (Duration::from_micros(1), vec![stats.clone()]);
        assert_eq!(read, Statistics { clock, topic_count: 2, counters, subscribers });

        let (mut buffer, mut known) = (Vec::new(), Vec::new());
        let mut written = ListWriter::new(&mut buffer, 100);
        assert!(Statistics::write_subscriber(&stats, &mut written));
        let values = List::of((1..=8).map(CounterValue), &mut known);
        assert!(
            written
                .finish::<ListedSubscriber>()
                .iter()
                .eq([ListedSubscriber { values, ..subscriber }])
        );
    }
}
