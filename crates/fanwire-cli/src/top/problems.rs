//! Who stands out in a sample.

use std::net::SocketAddr;

use fanwire::{NodeId, Reception};

use super::sections::{percent, rate, short};
use super::view::{Recent, SubscriberRow, View};

/// Less loss than either of these is not worth a line.
const FEW_PACKETS: u64 = 3;
const LITTLE_LOSS: f64 = 0.002;

/// The gravest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Crybaby,
    Laggard,
    LeftBehind,
    Losing,
    SharedLoss,
    NoMulticast,
    PathDown,
    NoAnswer,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Crybaby => "crybaby",
            Self::Laggard => "laggard",
            Self::LeftBehind => "left-behind",
            Self::Losing => "losing",
            Self::SharedLoss => "shared-loss",
            Self::NoMulticast => "no-multicast",
            Self::PathDown => "path-down",
            Self::NoAnswer => "no-answer",
        }
    }
}

pub struct Problem {
    pub kind: Kind,
    pub node: NodeId,
    pub address: SocketAddr,
    /// Whose subscriber the node is, if the problem is between the two.
    pub publisher: Option<NodeId>,
    /// Worded to follow the node's name.
    predicate: String,
}

impl Problem {
    pub fn text(&self) -> String {
        format!("{} ({}) {}", self.address, short(self.node), self.predicate)
    }
}

/// With seeds, and no multicast in sight, the network is taken to be meant to have none.
pub fn find(view: &View, has_seeds: bool) -> Vec<Problem> {
    let is_multicast = |row: &SubscriberRow| row.stats.reception == Reception::Multicast;
    let expects_multicast = !has_seeds || view.subscribers.iter().any(is_multicast);
    let mut problems = Vec::new();
    for node in &view.nodes {
        let (id, address) = (node.info.id, node.info.address);
        let own = |kind, predicate| Problem { kind, node: id, address, publisher: None, predicate };
        if node.info.statistics.is_none() {
            problems.push(own(Kind::NoAnswer, "does not answer: paused, dead or cut off".into()));
        }
        if let Some(counters) = node.info.statistics.as_ref().map(|figures| &figures.counters) {
            let down = [
                ("A", counters.primary_path_nodes_down),
                ("B", counters.redundant_path_nodes_down),
            ];
            for (network, count) in down.into_iter().filter(|&(_, count)| count > 0) {
                let predicate =
                    format!("does not hear {count} of the nodes on its network {network}");
                problems.push(own(Kind::PathDown, predicate));
            }
        }
        if let Some(rates) = node.rates.filter(|rates| rates.lost > 0.0) {
            problems
                .push(own(Kind::Losing, format!("misses {} messages a second", rate(rates.lost))));
        }
        let rows: Vec<_> = view.subscribers.iter().filter(|row| row.publisher == id).collect();
        let present = rows.iter().filter(|row| row.stats.reception != Reception::Absent);
        let audience = Audience::new(present.filter_map(|row| row.recent).collect());
        if let Some(loss) = audience.shared_loss() {
            problems.push(own(
                Kind::SharedLoss,
                format!("has {} loss to every subscriber", percent(loss)),
            ));
        }
        problems
            .extend(rows.iter().flat_map(|row| of_subscriber(row, &audience, expects_multicast)));
    }
    problems.sort_by_key(|problem| problem.kind);
    problems
}

fn of_subscriber(
    row: &SubscriberRow,
    audience: &Audience,
    expects_multicast: bool,
) -> impl Iterator<Item = Problem> {
    let (recent, from) = (row.recent.unwrap_or_default(), short(row.publisher));
    let (loss, held) = (percent(recent.loss), percent(recent.held));
    let lacks_multicast = match row.stats.reception {
        Reception::Fallback => expects_multicast,
        other => other.lacks_multicast(),
    };
    let is_out = row.stats.reception == Reception::Absent && row.stats.left_behind > 0;
    let cries = audience.is_crybaby(&recent);
    let found = [
        cries.then(|| (Kind::Crybaby, format!("loses {loss} of the packets from {from}"))),
        (audience.is_laggard(&recent))
            .then(|| (Kind::Laggard, format!("holds {from} back {held} of the time"))),
        (is_out || recent.left_behind > 0)
            .then(|| (Kind::LeftBehind, format!("was left behind by {from}"))),
        lacks_multicast.then(|| (Kind::NoMulticast, format!("gets no multicast from {from}"))),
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
struct Audience(Vec<Recent>);

impl Audience {
    fn new(mut members: Vec<Recent>) -> Self {
        members.sort_by(|a, b| a.loss.total_cmp(&b.loss));
        Self(members)
    }

    /// Loss that all of them have is the publisher's own link's, and no subscriber's fault.
    fn shared_loss(&self) -> Option<f64> {
        self.0.first().filter(|least| self.0.len() > 1 && is_lossy(least)).map(|least| least.loss)
    }

    /// It is compared with the median, unless one of them shows that no loss is possible.
    fn is_crybaby(&self, member: &Recent) -> bool {
        let (best, median) = match self.0[..] {
            [best, _, ..] => (best, self.0[(self.0.len() - 1) / 2]),
            _ => Default::default(),
        };
        let usual = if best.requested_packets == 0 { best } else { median };
        is_lossy(member)
            && member.loss >= 3.0 * usual.loss
            && member.requested_packets >= FEW_PACKETS + 2 * usual.requested_packets
    }

    /// A publisher that runs flat out waits for each in turn, which is nobody's fault.
    fn is_laggard(&self, member: &Recent) -> bool {
        let others = self.0.iter().map(|each| each.held).sum::<f64>() - member.held;
        self.0.len() > 1 && member.held >= 0.5 && member.held >= 10.0 * others
    }
}

fn is_lossy(member: &Recent) -> bool {
    member.requested_packets >= FEW_PACKETS && member.loss >= LITTLE_LOSS
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Which of the subscribers that asked for so many of 1000 packets are named, and whether
    /// the publisher is.
    fn verdict(requests: &[u64]) -> (Vec<usize>, bool) {
        let recent = |&requested_packets: &u64| Recent {
            requested_packets,
            loss: requested_packets as f64 / 1000.0,
            ..Recent::default()
        };
        let members: Vec<_> = requests.iter().map(recent).collect();
        let audience = Audience::new(members.clone());
        let named = (0..members.len()).filter(|&at| audience.is_crybaby(&members[at]));
        (named.collect(), audience.shared_loss().is_some())
    }

    #[test]
    fn loss_is_laid_at_the_door_of_those_that_have_it() {
        assert_eq!(verdict(&[0, 10, 0]), (vec![1], false));
        assert_eq!(verdict(&[50, 0, 40]), (vec![0, 2], false));
        assert_eq!(verdict(&[30]), (vec![0], false));
        assert_eq!(verdict(&[0, 2, 1]), (vec![], false));
        assert_eq!(verdict(&[20, 31, 25]), (vec![], true));
        assert_eq!(verdict(&[20, 300, 25]), (vec![1], true));
    }

    #[test]
    fn only_one_that_alone_holds_the_publisher_back_is_a_laggard() {
        let first_lags = |held: &[f64]| {
            let members: Vec<_> =
                held.iter().map(|&held| Recent { held, ..Recent::default() }).collect();
            Audience::new(members.clone()).is_laggard(&members[0])
        };
        assert!(first_lags(&[0.9, 0.01, 0.0]));
        assert!(!first_lags(&[0.55, 0.4]) && !first_lags(&[0.9]) && !first_lags(&[0.2, 0.0]));
    }
}
