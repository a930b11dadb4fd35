//! Finds the problems in a sample: the nodes that stand out from the others.

use fanwire::Reception;

use super::problem::{Problem, ProblemKind, short_id};
use super::sample::{Sample, SubscriberRates, SubscriberRow};
use crate::common::text::{compact_rate, percent};

/// Less loss than either of these is not worth a line.
const FEW_PACKETS: u64 = 3;
const LITTLE_LOSS: f64 = 0.002;

/// The sample's problems. With seeds, and no multicast in sight, a lack of multicast is taken to be
/// intended.
pub fn problems(sample: &Sample, has_seeds: bool) -> Vec<Problem> {
    let is_multicast = |row: &SubscriberRow| row.stats.reception == Reception::Multicast;
    let expects_multicast = !has_seeds || sample.subscribers.iter().any(is_multicast);
    let mut problems = Vec::new();
    for node in &sample.nodes {
        let (id, address) = (node.info.id, node.info.address);
        let own = |kind, predicate| Problem { kind, node: id, address, publisher: None, predicate };
        if node.info.statistics.is_none() {
            problems.push(own(
                ProblemKind::NoAnswer,
                "does not answer: paused, dead or cut off".into(),
            ));
        }
        if let Some(counters) = node.info.statistics.as_ref().map(|own| &own.counters) {
            let down = [
                ("A", counters.primary_path_nodes_down),
                ("B", counters.redundant_path_nodes_down),
            ];
            for (network, count) in down.into_iter().filter(|&(_, count)| count > 0) {
                let predicate =
                    format!("does not hear {count} of the nodes on its network {network}");
                problems.push(own(ProblemKind::PathDown, predicate));
            }
        }
        if let Some(rates) = node.rates.filter(|rates| rates.lost > 0.0) {
            problems.push(own(
                ProblemKind::Losing,
                format!("misses {} messages a second", compact_rate(rates.lost)),
            ));
        }
        let rows: Vec<_> = sample.subscribers.iter().filter(|row| row.publisher == id).collect();
        let present = rows.iter().filter(|row| row.stats.reception != Reception::Absent);
        let group = SubscriberGroup::new(present.filter_map(|row| row.recent).collect());
        if let Some(loss) = group.shared_loss() {
            problems.push(own(
                ProblemKind::SharedLoss,
                format!("has {} loss to every subscriber", percent(loss)),
            ));
        }
        problems.extend(rows.iter().flat_map(|row| of_subscriber(row, &group, expects_multicast)));
    }
    problems.sort_by_key(|problem| problem.kind);
    problems
}

fn of_subscriber(
    row: &SubscriberRow,
    group: &SubscriberGroup,
    expects_multicast: bool,
) -> impl Iterator<Item = Problem> {
    let (recent, from) = (row.recent.unwrap_or_default(), short_id(row.publisher));
    let (loss, held) = (percent(recent.loss), percent(recent.held));
    let lacks_multicast = match row.stats.reception {
        Reception::Fallback => expects_multicast,
        other => other.lacks_multicast(),
    };
    let is_out = row.stats.reception == Reception::Absent && row.stats.left_behind > 0;
    let is_crybaby = group.is_crybaby(&recent);
    let found = [
        is_crybaby
            .then(|| (ProblemKind::Crybaby, format!("loses {loss} of the packets from {from}"))),
        (group.is_laggard(&recent))
            .then(|| (ProblemKind::Laggard, format!("holds {from} back {held} of the time"))),
        (is_out || recent.left_behind > 0)
            .then(|| (ProblemKind::LeftBehind, format!("was left behind by {from}"))),
        lacks_multicast
            .then(|| (ProblemKind::NoMulticast, format!("gets no multicast from {from}"))),
    ];
    found.into_iter().flatten().map(|(kind, predicate)| Problem {
        kind,
        node: row.stats.id,
        address: row.address,
        publisher: Some(row.publisher),
        predicate,
    })
}

/// One publisher's subscribers, in order of loss.
struct SubscriberGroup(Vec<SubscriberRates>);

impl SubscriberGroup {
    fn new(mut subscribers: Vec<SubscriberRates>) -> Self {
        subscribers.sort_by(|a, b| a.loss.total_cmp(&b.loss));
        Self(subscribers)
    }

    /// The loss that all the subscribers share. It comes from the publisher's own link, and is no
    /// subscriber's fault.
    fn shared_loss(&self) -> Option<f64> {
        self.0.first().filter(|least| self.0.len() > 1 && is_lossy(least)).map(|least| least.loss)
    }

    /// A subscriber's loss is compared with the median, unless another subscriber shows that zero
    /// loss is possible.
    fn is_crybaby(&self, subscriber: &SubscriberRates) -> bool {
        let (best, median) = match self.0[..] {
            [best, _, ..] => (best, self.0[(self.0.len() - 1) / 2]),
            _ => Default::default(),
        };
        let usual = if best.requested_packets == 0 { best } else { median };
        is_lossy(subscriber)
            && subscriber.loss >= 3.0 * usual.loss
            && subscriber.requested_packets >= FEW_PACKETS + 2 * usual.requested_packets
    }

    /// Whether the subscriber holds the publisher back more than the others do. A publisher that
    /// runs flat out waits for each subscriber at times, which is nobody's fault.
    fn is_laggard(&self, subscriber: &SubscriberRates) -> bool {
        let others = self.0.iter().map(|each| each.held).sum::<f64>() - subscriber.held;
        self.0.len() > 1 && subscriber.held >= 0.5 && subscriber.held >= 10.0 * others
    }
}

fn is_lossy(subscriber: &SubscriberRates) -> bool {
    subscriber.requested_packets >= FEW_PACKETS && subscriber.loss >= LITTLE_LOSS
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each subscriber asked for so many of 1000 packets. Returns the subscribers that are blamed,
    /// and whether the publisher is.
    fn blamed(requests: &[u64]) -> (Vec<usize>, bool) {
        let recent = |&requested_packets: &u64| SubscriberRates {
            requested_packets,
            loss: requested_packets as f64 / 1000.0,
            ..SubscriberRates::default()
        };
        let subscribers: Vec<_> = requests.iter().map(recent).collect();
        let group = SubscriberGroup::new(subscribers.clone());
        let named = (0..subscribers.len()).filter(|&at| group.is_crybaby(&subscribers[at]));
        (named.collect(), group.shared_loss().is_some())
    }

    #[test]
    fn loss_is_blamed_on_the_subscribers_that_have_it() {
        assert_eq!(blamed(&[0, 10, 0]), (vec![1], false));
        assert_eq!(blamed(&[50, 0, 40]), (vec![0, 2], false));
        assert_eq!(blamed(&[30]), (vec![0], false));
        assert_eq!(blamed(&[0, 2, 1]), (vec![], false));
        assert_eq!(blamed(&[20, 31, 25]), (vec![], true));
        assert_eq!(blamed(&[20, 300, 25]), (vec![1], true));
    }

    #[test]
    fn only_one_that_alone_holds_the_publisher_back_is_a_laggard() {
        let first_lags = |held: &[f64]| {
            let subscribers: Vec<_> = held
                .iter()
                .map(|&held| SubscriberRates { held, ..SubscriberRates::default() })
                .collect();
            SubscriberGroup::new(subscribers.clone()).is_laggard(&subscribers[0])
        };
        assert!(first_lags(&[0.9, 0.01, 0.0]));
        assert!(!first_lags(&[0.55, 0.4]) && !first_lags(&[0.9]) && !first_lags(&[0.2, 0.0]));
    }
}
