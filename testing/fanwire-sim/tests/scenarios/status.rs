//! A member's status is not wrong for long, in either direction.

use fanwire_proto::wire::Frame;
use fanwire_proto::{Config, Pace};
use fanwire_services::Status::{Current, Stale};
use fanwire_sim::{Multicast, NodeKey, NodeSpec, Placement, Sim, millis, seconds};

use crate::fixture::{carries, data};
use crate::objects::{members, part, set, small, statuses};

const SEED: Placement = Placement { host: 9, port: 7000, host_only: false };

fn at(host: u16, port: u16) -> NodeSpec {
    let place = Some(Placement { host, port, host_only: false });
    NodeSpec { place, multicast: Multicast::NoWay, ..Config::default().into() }
}

fn member(sim: &mut Sim, spec: NodeSpec) -> NodeKey {
    let node = sim.start(spec);
    sim.app(node).join_map();
    node
}

fn told_of_seed(host: u16, port: u16) -> NodeSpec {
    NodeSpec { seeds: vec![SEED.address()], ..at(host, port) }
}

#[test]
fn a_map_is_stale_until_its_seed_answers_and_then_has_the_entries_of_the_others() {
    let mut sim = Sim::new(1);
    let seed = sim.start(at(SEED.host, SEED.port));
    let old = member(&mut sim, told_of_seed(1, 1));
    sim.app(old).write_map(set([1]));
    sim.run_until_converged();
    // Two share a host with the first, and the last of them has no seed of its own.
    let machines = [told_of_seed(2, 1), told_of_seed(2, 2), at(2, 3)];
    let new = machines.map(|spec| {
        let node = member(&mut sim, spec);
        part(&mut sim, &[node], &[seed, old], seconds(30));
        sim.run_for(seconds(2));
        node
    });
    sim.app(new[0]).write_map(set([2]));
    sim.run_for(seconds(20));
    assert_eq!((statuses(&sim, new), sim.services().map(new[2]).len()), ([Stale; 3], 1));
    sim.faults().heal();
    assert!(sim.run_until(seconds(2), |sim| statuses(sim, new).contains(&Current)));
    assert!(new.iter().any(|&node| sim.services().map(node).len() == 2));
    assert!(sim.run_until(seconds(2), |sim| statuses(sim, new) == [Current; 3]));
}

#[test]
fn a_new_map_is_current_once_its_seed_has_started_or_a_member_that_could_look_is_met() {
    for starts_seed in [false, true] {
        let mut sim = Sim::new(1);
        let other = (!starts_seed).then(|| member(&mut sim, at(1, 3)));
        sim.run_for(seconds(1));
        let nodes = [1, 2].map(|port| member(&mut sim, told_of_seed(1, port)));
        sim.run_for(seconds(5));
        if other.is_none() {
            assert_eq!(statuses(&sim, nodes), [Stale; 2]);
            sim.start(at(SEED.host, SEED.port));
            sim.run_for(seconds(1));
        }
        assert_eq!(statuses(&sim, nodes), [Current; 2]);
    }
}

#[test]
fn a_member_that_crashes_in_a_loop_makes_nobody_stale_though_its_host_answers_no_probe() {
    // It comes back on the same host, or each time on another.
    for (lifetime, stride) in [(millis(300), 0), (millis(1500), 1)] {
        let mut sim = Sim::new(1);
        let nodes = members::<3>(&mut sim, &Config::default());
        for round in 0..20 {
            let spec = at(100 + round * stride, 1 + round);
            let crashing = member(&mut sim, NodeSpec { multicast: Multicast::BothWays, ..spec });
            sim.run_for(lifetime);
            sim.faults().crash(crashing);
            part(&mut sim, &[crashing], &nodes, seconds(1000));
            assert_eq!(statuses(&sim, nodes), [Current; 3], "round {round}");
        }
        assert!(!sim.run_until(seconds(30), |sim| statuses(sim, nodes).contains(&Stale)));
    }
}

#[test]
fn the_survivor_of_a_crash_is_current_once_the_host_of_the_others_refuses_their_ports() {
    for is_parted in [false, true] {
        let mut sim = Sim::new(1);
        let [survivor, others @ ..] = members::<4>(&mut sim, &Config::default());
        others.into_iter().for_each(|node| sim.faults().crash(node));
        if is_parted {
            part(&mut sim, &[survivor], &others, seconds(100));
            sim.run_for(seconds(99));
            assert_eq!(statuses(&sim, [survivor]), [Stale]);
        }
        sim.run_for(seconds(6));
        assert_eq!(statuses(&sim, [survivor]), [Current]);
    }
}

#[test]
fn a_live_member_behind_a_translator_is_not_taken_for_crashed() {
    let mut sim = Sim::new(1);
    let outside = member(&mut sim, at(SEED.host, SEED.port));
    let inside = member(&mut sim, NodeSpec { nat_port: Some(50_000), ..told_of_seed(1, 1) });
    sim.run_for(seconds(2));
    assert_eq!(sim.services().map_replica(outside).members(), 2);
    sim.faults().partition(outside, inside, seconds(30));
    sim.app(inside).write_map(set([1]));
    sim.run_for(seconds(29));
    assert_eq!(statuses(&sim, [outside, inside]), [Stale; 2]);
    sim.run_for(seconds(10));
    assert_eq!(
        (statuses(&sim, [outside, inside]), sim.services().map(outside).len()),
        ([Current; 2], 1)
    );
}

#[test]
fn a_member_that_has_only_just_come_makes_no_minority_current() {
    let mut sim = Sim::new(1);
    let [near, far] = members(&mut sim, &Config::default());
    sim.faults().partition(near, far, seconds(60));
    sim.run_for(seconds(8));
    let mut visitors = Vec::new();
    for _ in 0..2 {
        let visitor = sim.start(Config::default());
        sim.faults().partition(visitor, far, seconds(60));
        sim.app(visitor).join_map();
        visitors.push(visitor);
        let is_any_current = |sim: &Sim| {
            visitors.iter().chain([&near]).any(|&node| statuses(sim, [node]) == [Current])
        };
        assert!(!sim.run_until(seconds(2), is_any_current));
        assert_eq!(statuses(&sim, [near, visitor]), [Stale; 2]);
    }
    sim.run_for(seconds(5));
    assert_eq!(statuses(&sim, [near, visitors[0], visitors[1]]), [Current; 3]);
}

#[test]
fn a_node_at_the_address_of_a_missing_member_shows_that_it_has_crashed() {
    let mut sim = Sim::new(1);
    let [survivor, crashed] = members(&mut sim, &Config::default());
    sim.faults().crash(crashed);
    sim.faults().restart(crashed);
    sim.run_for(seconds(7));
    assert_eq!(statuses(&sim, [survivor]), [Current]);
}

/// The leaver unbinds while its messages reach nobody, and its node stays.
fn leave_unheard<const N: usize>(writes: u64) -> (Sim, [NodeKey; N]) {
    let mut sim = Sim::new(1);
    let config = Config { pace: Pace::Source, linger: millis(100), ..small() };
    let leaver = sim.start(config.clone());
    sim.app(leaver).write_map(set([0]));
    let stayers = [(); N].map(|()| sim.start(config.clone()));
    stayers.into_iter().for_each(|node| sim.app(node).join_map());
    sim.run_for(seconds(2));
    stayers.into_iter().for_each(|node| sim.faults().excuse(leaver, node));
    sim.faults().intercept(move |hop| {
        let is_payload = |frame: Frame<'_>| matches!(frame, Frame::Run(_) | Frame::Direct(_));
        hop.datagram.from != leaver || !carries(hop, is_payload)
    });
    // The leaver reports this write, and so has a message to lose even if it makes none itself.
    sim.app(stayers[0]).write_map(set([1]));
    sim.app(leaver).write_map(set(2..2 + writes));
    sim.run_for(millis(400));
    part(&mut sim, &[leaver], &stayers, seconds(8));
    sim.app(leaver).unbind();
    sim.run_for(seconds(7));
    sim.faults().stop_intercepting();
    sim.run_for(seconds(20));
    assert!(stayers.iter().all(|&node| sim.counters(node).messages_lost > 0));
    (sim, stayers)
}

#[test]
fn lost_messages_that_held_no_write_make_nobody_stale() {
    let (sim, stayers) = leave_unheard::<1>(0);
    assert_eq!(statuses(&sim, stayers), [Current]);
}

#[test]
fn survivors_that_have_all_lost_the_last_writes_of_a_member_are_stale() {
    let (sim, stayers) = leave_unheard::<3>(5);
    assert_eq!((statuses(&sim, stayers), sim.services().map(stayers[0]).len()), ([Stale; 3], 2));
}

#[test]
fn a_member_that_unbinds_while_it_is_cut_off_leaves_the_other_stale_only_until_the_partition_ends()
{
    let mut sim = Sim::new(1);
    let [stayer, leaver] = members(&mut sim, &Config::default());
    sim.app(leaver).write_map(set([1]));
    sim.run_until_converged();
    sim.faults().partition(stayer, leaver, seconds(30));
    sim.run_for(seconds(1));
    sim.app(leaver).unbind();
    sim.run_for(seconds(28));
    assert_eq!(statuses(&sim, [stayer]), [Stale]);
    sim.run_for(seconds(4));
    assert_eq!(statuses(&sim, [stayer]), [Current]);
    sim.finish();
}

#[test]
fn a_member_that_was_paused_does_not_take_lost_reports_for_lost_writes() {
    let mut sim = Sim::new(1);
    let [writer, reporter, paused] = members(&mut sim, &Config::default());
    sim.faults().pause(paused, seconds(12));
    // Nothing waits for it in its socket.
    part(&mut sim, &[paused], &[writer, reporter], seconds(11));
    sim.run_for(seconds(7));
    // The reporter writes nothing itself, and is gone before it can be asked what it has.
    sim.app(writer).write_map(set([1]));
    sim.run_for(seconds(1));
    sim.app(reporter).unbind();
    sim.run_for(seconds(8));
    assert!(sim.counters(paused).messages_lost >= 2);
    assert_eq!(
        (statuses(&sim, [writer, paused]), sim.services().map(paused).len()),
        ([Current; 2], 1)
    );
    sim.finish();
}

#[test]
fn a_majority_forgets_a_crashed_member_within_three_time_outs_and_then_goes_quiet() {
    let (mut sim, config) = (Sim::new(1), Config::default());
    let [one, other, crashed] = members(&mut sim, &config);
    sim.faults().crash(crashed);
    sim.run_for(config.node_timeout * 2);
    // Forgetting the member changes what the others report.
    for (length, has_reports) in [(config.node_timeout + seconds(1), true), (seconds(20), false)] {
        sim.record();
        sim.run_for(length);
        assert_eq!(sim.recorded().iter().any(|sent| data(sent).is_some()), has_reports);
    }
    assert_eq!(
        (statuses(&sim, [one, other]), sim.totals().get("maps: times stale")),
        ([Current; 2], 0)
    );
}
