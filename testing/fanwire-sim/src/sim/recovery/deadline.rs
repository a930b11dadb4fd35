//! How long the nodes may take to do all that is outstanding.

use std::time::Duration;

use super::longest_timeout;
use crate::base::keys::NodeKey;
use crate::network::conditions::time_to_send;
use crate::network::datagram::Lan;
use crate::seconds;
use crate::sim::Sim;

/// The headers of a message that has a packet to itself.
const MESSAGE_OVERHEAD: usize = 50;

/// Runs until `obstacle` finds nothing, and panics with what it last found if that takes too long.
///
/// The bound allows for noticing silence, for lingering, and for each node's backlog.
pub(super) fn require(sim: &mut Sim, goal: &str, obstacle: impl Fn(&Sim) -> Option<String>) {
    let closing = sim.running().filter(|&node| !sim.checkers.oracle.is_open(node));
    let linger = closing.map(|node| sim.config(node).linger).max().unwrap_or_default();
    let backlog = sim.running().map(|node| time_for_backlog(sim, node)).sum::<Duration>();
    let bound = seconds(2) + longest_timeout(sim) * 2 + linger + backlog;
    if !sim.run_until(bound, |sim| obstacle(sim).is_none()) {
        panic!("not {goal} within {bound:?}: {}", obstacle(sim).unwrap_or_default());
    }
}

/// The time for all that a node has published, or is about to, to reach every node again, at two
/// small packets a round trip and within the rate limits.
fn time_for_backlog(sim: &Sim, node: NodeKey) -> Duration {
    let (process, config, oracle) =
        (&sim.processes[node.0], sim.config(node), &sim.checkers.oracle);
    let lengths = (oracle.topics_of(node).flat_map(|topic| topic.lengths.iter().copied()))
        .chain(process.outbox.waiting.iter().map(|(_, message)| message.len))
        .chain(process.feeds.pending());
    let (count, bytes) = lengths.fold((0, 0), |(count, bytes), len| (count + 1, bytes + len));
    let wire_bytes = bytes + count * MESSAGE_OVERHEAD;
    let nodes = sim.running().count();

    let delay = sim.network.conditions[Lan::First as usize].delay;
    let round_trips = delay * (bytes / 500) as u32;

    let asks_for_history = oracle.subscriptions.iter().filter(|s| s.options.history > 0);
    let retains = oracle.topics_of(node).any(|topic| topic.policy.retain > 0);
    let replays = if retains { asks_for_history.count() } else { 0 };
    let history = time_to_send(wire_bytes * replays, config.history_limit);

    let groups = oracle.groups.iter().filter(|(publisher, _)| *publisher == node);
    let group_limit = groups.filter_map(|(_, flow)| flow.data_limit).min();
    let limits = [config.data_limit, group_limit, Some(config.repair_limit)].into_iter().flatten();
    let rate_limits: Duration = limits.map(|limit| time_to_send(wire_bytes * nodes, limit)).sum();

    let batches = if config.min_batch > 0 { process.feeds.pending().count() } else { 0 };
    round_trips + history + rate_limits + config.max_batch_delay * batches as u32
}
