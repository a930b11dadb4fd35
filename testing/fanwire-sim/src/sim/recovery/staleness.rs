//! Whether a member of a live object has a real reason to stay stale after the faults have stopped.
//!
//! The reasons are those that the manual lists. Each is judged from the simulator's own record,
//! counts only members whose time overlapped, and ends when the members' retention has passed.

use std::collections::BTreeSet;

use fanwire_proto::Time;

use crate::base::keys::NodeKey;
use crate::services::{Membership, ObjectKind};
use crate::sim::Sim;
use crate::sim::services::{can_have_heard, can_search, gone_by, roles};

/// The open nodes whose applications use the services.
pub(super) fn users(sim: &Sim) -> Vec<NodeKey> {
    let is_user = |&node: &NodeKey| roles(sim, node).is_some() && sim.checkers.oracle.is_open(node);
    sim.running().filter(is_user).collect()
}

pub(super) fn can_talk(sim: &Sim, one: NodeKey, other: NodeKey) -> bool {
    sim.spec(one).serves(sim.spec(other)) && sim.spec(other).serves(sim.spec(one))
}

/// The label, for the totals, of a reason that the node's member has to be stale.
pub(super) fn stale_excuse(sim: &Sim, node: NodeKey, kind: ObjectKind) -> Option<&'static str> {
    // A member shares the staleness of the members that it can talk to.
    let near = users(sim).into_iter().filter(|&user| user == node || can_talk(sim, node, user));
    let near = near.filter_map(|user| roles(sim, user)?.member(kind));
    let group: Vec<_> = near.map(|member| &memberships(sim)[member.membership]).collect();
    group.iter().find_map(|member| {
        if !can_search(sim, member.node) {
            Some("members at the end: excused by silent seeds")
        } else if count_undetectable(sim, member) >= group.len() {
            Some("members at the end: excused by undetectable crashes")
        } else {
            may_miss_updates(sim, member, &group)
                .then_some("members at the end: excused by lost updates")
        }
    })
}

fn memberships(sim: &Sim) -> &[Membership] {
    &sim.checkers.service_oracle.memberships
}

/// The members that `member` may have heard, may still remember, and cannot ask: they have gone, or
/// cannot hear it.
fn out_of_reach<'a>(sim: &'a Sim, member: &'a Membership) -> impl Iterator<Item = &'a Membership> {
    let remembered_for = sim.config(member.node).node_timeout + member.retention;
    memberships(sim).iter().filter(move |other| {
        can_have_heard(sim, member, other)
            && match gone_by(sim, other) {
                Time::NEVER => other.key != member.key && !can_talk(sim, member.node, other.node),
                gone => sim.now < gone + remembered_for,
            }
    })
}

/// How many of the members that have stopped cannot be shown to have. A refused probe proves
/// nothing if the node was behind a NAT, or was last heard at an address that it did not yet give
/// as its own.
fn count_undetectable(sim: &Sim, member: &Membership) -> usize {
    let nodes: BTreeSet<_> = out_of_reach(sim, member).map(|other| other.node).collect();
    let is_undetectable = |node: &NodeKey| {
        let spec = sim.spec(*node);
        !sim.processes[node.0].running && (spec.nat_port.is_some() || spec.renumberings != [0; 2])
    };
    nodes.into_iter().filter(is_undetectable).count()
}

/// Whether a member out of reach may have had updates that no member of `group` is known to have.
fn may_miss_updates(sim: &Sim, member: &Membership, group: &[&Membership]) -> bool {
    let may_be_lacking = |writer: &Membership| {
        let mut holders = group.iter().filter_map(|member| roles(sim, member.node));
        writer.kind == member.kind && !holders.any(|roles| roles.has_all_updates(writer))
    };
    if !memberships(sim).iter().any(may_be_lacking) {
        return false;
    }
    // A member may have had its own updates, and those of any member that it has heard.
    let mut to_visit: Vec<_> = out_of_reach(sim, member).collect();
    let mut seen: BTreeSet<_> = to_visit.iter().map(|other| other.key).collect();
    while let Some(holder) = to_visit.pop() {
        if may_be_lacking(holder) {
            return true;
        }
        let heard = memberships(sim).iter().filter(|other| can_have_heard(sim, holder, other));
        to_visit.extend(heard.filter(|other| seen.insert(other.key)));
    }
    false
}
