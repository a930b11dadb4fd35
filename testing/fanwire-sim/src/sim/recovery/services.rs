//! Once the faults have stopped, the members of a live object converge, and every request reaches
//! every responder that it can.

use std::time::Duration;

use fanwire_services::{RequestOutcome, Status};

use super::longest_timeout;
use super::staleness::{can_talk, stale_excuse, users};
use crate::base::keys::NodeKey;
use crate::services::{ObjectKind, RequestResults};
use crate::sim::Sim;
use crate::sim::access::trace;
use crate::sim::services::roles;
use crate::{millis, seconds};

/// Enough for several snapshots under the lowest data limit.
const CONVERGENCE_TIME: Duration = seconds(60);

impl Sim {
    /// Runs until every write has been made, members that can reach each other are identical, and
    /// no member is stale without a reason.
    pub fn run_until_converged(&mut self) {
        let has_converged =
            self.run_until(CONVERGENCE_TIME, |sim| first_outstanding(sim).is_none());
        for node in users(self) {
            let Some(program) = &self.processes[node.0].program else { continue };
            if has_converged {
                program.roles.map.iter().for_each(|member| member.check_copy(&program.services));
            } else {
                trace(self, || format!("{node:?} has {:?}", program.services));
            }
        }
        if let Some(outstanding) = first_outstanding(self) {
            panic!("not converged within {CONVERGENCE_TIME:?}: {outstanding}");
        }
    }
}

pub(super) fn require(sim: &mut Sim) {
    let users = users(sim);
    if users.is_empty() {
        return;
    }
    // A member that crashed is lost after one time-out and forgotten after two more, which have
    // passed since the faults stopped. Forgetting it sends a report.
    sim.run_for(longest_timeout(sim));
    let is_idle = |sim: &Sim, node| roles(sim, node).is_some_and(|roles| roles.requests.is_idle());
    let are_idle =
        sim.run_until(CONVERGENCE_TIME, |sim| users.iter().all(|&node| is_idle(sim, node)));
    assert!(are_idle, "requests are still open");
    sim.run_until_converged();
    users.iter().for_each(|&asker| require_replies(sim, asker, &users));
    // Members compare their fingerprints only once they have been quiet for a while.
    sim.run_for(seconds(3));
    sim.run_until_converged();
    count_coverage(sim);
}

/// Gives up the reserved topics, of whose lanes the other checkers know nothing.
pub(super) fn retire(sim: &mut Sim) {
    let users = users(sim);
    for &node in &users {
        sim.app(node).unbind();
        sim.app(node).stop_responding();
    }
    if !users.is_empty() {
        sim.run_for(seconds(1));
    }
}

fn talking_pairs(sim: &Sim) -> Vec<(NodeKey, NodeKey)> {
    let users = users(sim);
    let all = users.iter().flat_map(|&one| users.iter().map(move |&other| (one, other)));
    all.filter(|&(one, other)| one < other && can_talk(sim, one, other)).collect()
}

/// Whether two nodes' copies of an object are equal, if both are members.
fn are_equal(sim: &Sim, one: NodeKey, other: NodeKey, kind: ObjectKind) -> Option<bool> {
    let (one, other) = roles(sim, one).zip(roles(sim, other))?;
    Some(match kind {
        ObjectKind::Map => one.map.as_ref()?.copy == other.map.as_ref()?.copy,
        ObjectKind::AppendLog => one.log.as_ref()?.copy == other.log.as_ref()?.copy,
    })
}

/// Describes something that has yet to happen to the members.
fn first_outstanding(sim: &Sim) -> Option<String> {
    ObjectKind::BOTH.into_iter().find_map(|kind| {
        for node in users(sim) {
            let Some(member) = roles(sim, node).and_then(|roles| roles.member(kind)) else {
                continue;
            };
            let problem = match member.status {
                Status::Importing => "is still importing",
                Status::Stale if stale_excuse(sim, node, kind).is_none() => {
                    "is stale for no reason"
                }
                _ if member.waiting > 0 => "has writes waiting",
                _ => continue,
            };
            return Some(format!("the {kind:?} of {node:?} {problem}"));
        }
        let mut pairs = talking_pairs(sim).into_iter();
        let (one, other) = pairs.find(|&(a, b)| are_equal(sim, a, b, kind) == Some(false))?;
        Some(format!("the {kind:?} differs between {one:?} and {other:?}"))
    })
}

/// Even a node's first request must be answered. Its second must be answered by every responder.
fn require_replies(sim: &mut Sim, asker: NodeKey, users: &[NodeKey]) {
    const TOPIC: &str = "a";
    let mut expected = Vec::new();
    for &node in users.iter().filter(|&&node| can_talk(sim, asker, node)) {
        let count = roles(sim, node).map_or(0, |roles| roles.requests.responders_of(TOPIC));
        expected.extend(vec![sim.node(node).id(); count]);
    }
    let first = sim.app(asker).ask(TOPIC, 100, seconds(3));
    let first = sim.await_results(first);
    assert_eq!(
        first.from.is_empty(),
        expected.is_empty(),
        "the first request of {asker:?} got {first:?}"
    );
    sim.run_for(millis(500));
    let second = sim.app(asker).ask(TOPIC, 5000, seconds(3));
    let RequestResults { mut from, outcome, .. } = sim.await_results(second);
    from.sort_unstable();
    expected.sort_unstable();
    assert_eq!(from, expected, "{asker:?} did not hear each responder: {outcome:?}");
    // The asker waits in vain for a responder that hears it and cannot answer.
    let cannot_answer =
        |&node: &NodeKey| sim.spec(asker).serves(sim.spec(node)) && !can_talk(sim, asker, node);
    let has_timed_out = matches!(outcome, Some((RequestOutcome::TimedOut, _)));
    assert!(!has_timed_out || users.iter().any(cannot_answer), "{asker:?} timed out");
}

/// Shows in the totals how much these checks covered, and how often an excuse weakened them.
fn count_coverage(sim: &mut Sim) {
    for (kind, compared) in
        ObjectKind::BOTH.into_iter().zip(["maps: pairs compared", "objects: pairs compared"])
    {
        let pairs = talking_pairs(sim).into_iter().filter_map(|(a, b)| are_equal(sim, a, b, kind));
        sim.totals.add(compared, pairs.count() as u64);
        for node in users(sim) {
            let Some(member) = roles(sim, node).and_then(|roles| roles.member(kind)) else {
                continue;
            };
            let excuse = stale_excuse(sim, node, kind);
            sim.totals.count(excuse.unwrap_or("members at the end: required to be current"));
            sim.totals.add("members at the end: stale", (member.status == Status::Stale).into());
        }
    }
}
