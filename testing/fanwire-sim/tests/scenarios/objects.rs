//! The replicated map and other live objects, through loss, crashes and partitions.

use std::time::Duration;

use fanwire_proto::wire::{Frame, Packet};
use fanwire_proto::{Config, Pace};
use fanwire_services::Status;
use fanwire_sim::{Datagram, NetworkConditions, NodeKey, Sim, WALL_ORIGIN, millis, seconds};

use crate::fixture::data;

/// Its log holds 16 KiB.
pub fn small() -> Config {
    Config { memory: 1 << 20, ..Config::default() }
}

pub fn members<const N: usize>(sim: &mut Sim, config: &Config) -> [NodeKey; N] {
    let nodes = [(); N].map(|()| sim.start(config.clone()));
    for node in nodes {
        sim.app(node).join_map();
        sim.app(node).update_object([]);
    }
    sim.run_for(seconds(2));
    nodes
}

pub fn part(sim: &mut Sim, one: &[NodeKey], other: &[NodeKey], length: Duration) {
    for (&a, &b) in one.iter().flat_map(|a| other.iter().map(move |b| (a, b))) {
        sim.faults().partition(a, b, length);
    }
}

pub fn statuses<const N: usize>(sim: &Sim, nodes: [NodeKey; N]) -> [Status; N] {
    nodes.map(|node| sim.services().map_replica(node).status())
}

pub fn set(keys: impl IntoIterator<Item = u64>) -> impl Iterator<Item = (u64, Option<usize>)> {
    keys.into_iter().map(|key| (key, Some(20)))
}

/// It holds nobody back, and has room for the map of a [`flood`].
pub fn unpaced() -> Config {
    Config { pace: Pace::Source, memory: 4 << 20, ..Config::default() }
}

/// More writes than an [`unpaced`] node can repair or log.
pub fn flood() -> impl Iterator<Item = (u64, Option<usize>)> {
    (0..2000).map(|key| (key, Some(1000)))
}

/// The bytes of direct messages that have been sent since the recording began.
fn direct_bytes(sim: &Sim) -> usize {
    let packets = sim.recorded().iter().filter_map(|datagram| datagram.packet());
    let frames =
        packets.filter_map(|p| if let Packet::Data(data) = p { Some(data.frames) } else { None });
    frames.flatten().map(|f| if let Frame::Direct(piece) = f { piece.bytes.len() } else { 0 }).sum()
}

#[test]
fn five_members_end_identical_after_loss_a_partition_and_a_restart() {
    use Status::{Current, Stale};
    for seed in 0..5 {
        let mut sim = Sim::new(seed);
        sim.faults()
            .set_conditions(NetworkConditions { loss: 0.05, ..NetworkConditions::default() });
        let mut nodes = members::<5>(&mut sim, &small());
        for round in 0..200 {
            match round {
                20 => part(&mut sim, &nodes[..3], &nodes[3..], seconds(10)),
                40 => {
                    sim.faults().crash(nodes[1]);
                    nodes[1] = sim.faults().restart(nodes[1]);
                    part(&mut sim, &nodes[1..2], &nodes[3..], seconds(8));
                }
                110 => assert_eq!(statuses(&sim, nodes)[3..], [Stale; 2]),
                _ => {}
            }
            for (index, node) in (0..).zip(nodes) {
                let shared = (round % 13, (round % 5 != index).then_some(300));
                sim.app(node)
                    .write_map([shared].into_iter().chain(set([1000 * (index + 1) + round])));
            }
            sim.run_for(millis(100));
        }
        sim.run_until_converged();
        sim.run_for(seconds(1));
        assert_eq!(statuses(&sim, nodes), [Current; 5]);
        assert!(nodes.iter().all(|&node| sim.services().map(node) == sim.services().map(nodes[0])));
        assert_eq!(sim.services().map(nodes[0]).range(1000..).count(), 1000);
        sim.finish();
    }
}

#[test]
fn a_new_member_imports_100_000_entries_once_while_writes_go_on() {
    let mut sim = Sim::new(1);
    let [first, second] = members(&mut sim, &Config::default());
    sim.app(first).write_map(set(0..100_000));
    sim.run_until_converged();
    sim.faults().set_conditions(NetworkConditions { loss: 0.05, ..NetworkConditions::default() });
    sim.record();
    let (new, mut rounds) = (sim.start(Config::default()), 0);
    sim.app(new).join_map();
    while sim.services().map_replica(new).status() == Status::Importing {
        sim.app(first).write_map(set([rounds, 100_000 + rounds]));
        sim.app(second).write_map([(99_999 - rounds, None)]);
        sim.run_for(millis(1));
        rounds += 1;
    }
    sim.run_until_converged();
    assert!(rounds > 10 && sim.services().map(new).len() == 100_000, "after {rounds} rounds");
    sim.run_for(seconds(3));
    // An entry takes about 42 bytes, so this is one snapshot and its repairs.
    assert!(direct_bytes(&sim) < 6_000_000, "{} bytes", direct_bytes(&sim));
}

/// One side of a partition makes several writes to a key, and then the other side makes one.
fn assert_the_later_write_wins(sim: &mut Sim, earlier: NodeKey, later: NodeKey) {
    sim.faults().partition(earlier, later, seconds(20));
    sim.app(earlier).write_map(set([1; 5]));
    sim.run_for(millis(100));
    sim.app(later).write_map(set([1]));
    sim.run_for(millis(1));
    let expected = sim.services().map(later)[&1];
    sim.run_for(seconds(20));
    sim.run_until_converged();
    assert_eq!([sim.services().map(earlier)[&1], sim.services().map(later)[&1]], [expected; 2]);
}

#[test]
fn the_later_write_wins_after_a_partition_whatever_the_wall_clocks_say() {
    let hour = seconds(3600);
    for origin in [WALL_ORIGIN, WALL_ORIGIN + hour, WALL_ORIGIN - hour, Duration::ZERO] {
        let mut sim = Sim::new(1);
        let [one, other] = [(); 2].map(|()| sim.start(Config::default()));
        sim.app(one).set_wall_clock(origin);
        [one, other].into_iter().for_each(|node| sim.app(node).join_map());
        sim.run_for(seconds(2));
        assert_the_later_write_wins(&mut sim, one, other);
        assert_the_later_write_wins(&mut sim, other, one);
    }
}

#[test]
fn the_later_write_wins_after_a_wall_clock_has_stepped_and_after_a_pause() {
    let mut sim = Sim::new(1);
    let [one, other] = members(&mut sim, &Config::default());
    sim.app(one).set_wall_clock(WALL_ORIGIN * 2);
    sim.app(one).write_map(set([0]));
    sim.run_until_converged();
    sim.app(one).set_wall_clock(WALL_ORIGIN);
    assert_the_later_write_wins(&mut sim, one, other);
    sim.faults().pause(one, seconds(3));
    sim.run_for(seconds(3));
    assert_the_later_write_wins(&mut sim, other, one);
}

#[test]
fn the_last_writes_of_a_crashed_member_reach_those_that_missed_them() {
    let mut sim = Sim::new(1);
    let [writer, heard, unreached] = members(&mut sim, &Config::default());
    sim.faults().partition(writer, unreached, seconds(100));
    sim.app(writer).write_map(set([1]));
    sim.app(writer).update_object([10]);
    sim.run_for(millis(1));
    sim.faults().crash(writer);
    assert_eq!((sim.services().map(heard).len(), sim.services().map(unreached).len()), (1, 0));
    sim.run_for(seconds(1));
    assert_eq!(
        (sim.services().map(unreached).len(), sim.services().object(unreached).unwrap().len()),
        (1, 1)
    );
    sim.run_for(seconds(6));
    assert_eq!(statuses(&sim, [heard, unreached]), [Status::Current; 2]);
}

#[test]
fn a_member_that_is_overrun_says_so_and_catches_up() {
    let mut sim = Sim::new(1);
    let [writer, slow] = members(&mut sim, &unpaced());
    sim.faults().pause(slow, millis(500));
    sim.app(writer).write_map(flood());
    sim.app(writer).update_object([1000; 500]);
    sim.run_for(millis(400));
    sim.run_until_converged();
    assert!(sim.counters(slow).messages_lost > 0 && sim.totals().get("maps: times stale") > 0);
    assert_eq!(
        (sim.services().map(slow).len(), sim.services().object(slow).unwrap().len()),
        (2000, 500)
    );
}

#[test]
#[should_panic(expected = "that it must fetch do not fit in the setting `memory`")]
fn a_live_member_fails_if_the_snapshot_that_it_needs_can_never_fit() {
    let mut sim = Sim::new(1);
    let [writer, short] = [unpaced(), small()].map(|config| sim.start(config));
    [writer, short].into_iter().for_each(|node| sim.app(node).join_map());
    sim.run_for(seconds(2));
    assert_eq!(statuses(&sim, [short]), [Status::Current]);
    sim.faults().partition(writer, short, seconds(20));
    sim.run_for(seconds(10));
    sim.app(writer).write_map(flood());
    sim.run_for(seconds(20));
}

#[test]
fn a_newcomer_to_a_member_that_is_cut_off_is_stale_too() {
    let mut sim = Sim::new(1);
    let [alone, others @ ..] = members::<4>(&mut sim, &Config::default());
    part(&mut sim, &[alone], &others, seconds(10));
    sim.run_for(seconds(7));
    let new = sim.start(Config::default());
    part(&mut sim, &[new], &others, seconds(3));
    sim.app(new).join_map();
    sim.run_for(seconds(1));
    assert_eq!(statuses(&sim, [alone, new]), [Status::Stale; 2]);
    assert_eq!(statuses(&sim, others), [Status::Current; 3]);
    sim.run_for(seconds(5));
    assert_eq!(statuses(&sim, [alone, new]), [Status::Current; 2]);
}

#[test]
fn a_member_that_leaves_in_good_order_makes_nobody_stale() {
    let mut sim = Sim::new(1);
    let [stays, closes, unbinds] = members(&mut sim, &Config::default());
    sim.close(closes);
    sim.app(unbinds).unbind();
    sim.run_for(seconds(1));
    sim.faults().crash(unbinds);
    sim.run_for(seconds(10));
    assert_eq!(
        (sim.totals().get("maps: times stale"), sim.services().map_replica(stays).members()),
        (0, 1)
    );
}

#[test]
fn a_removed_key_stays_removed_whether_or_not_its_tombstone_is_kept() {
    for (tombstones, removals, is_purged) in
        [(seconds(60), 1000, false), (seconds(3), 100, false), (seconds(3), 1000, true)]
    {
        let mut sim = Sim::new(1);
        let [one, other] = [(); 2].map(|()| sim.start(small()));
        [one, other].into_iter().for_each(|node| sim.app(node).join_map_with(tombstones));
        sim.app(one).write_map(set([0]));
        sim.app(other).write_map(set([2000]));
        sim.run_until_converged();
        sim.faults().partition(one, other, seconds(20));
        // So much follows on both sides that they exchange snapshots, and not their logs.
        let removed = [0, 2000].into_iter().chain(5000..5000 + removals).map(|key| (key, None));
        sim.app(one).write_map(removed.chain(set(1..1000)));
        sim.app(other).write_map(set(1000..2000));
        sim.run_for(seconds(10));
        // Each side is joined by a member that has the keys and removals only from a snapshot.
        let newcomers = [(one, other), (other, one)].map(|(near, far)| {
            let new = sim.start(small());
            sim.faults().partition(new, far, seconds(10));
            (near, new)
        });
        sim.faults().partition(newcomers[0].1, newcomers[1].1, seconds(10));
        newcomers.iter().for_each(|&(_, new)| sim.app(new).join_map_with(tombstones));
        sim.run_for(seconds(9));
        assert!(
            newcomers
                .iter()
                .all(|&(near, new)| sim.services().map(near) == sim.services().map(new))
        );
        let kept = sim.services().map_replica(one).map().unwrap().tombstones() as u64;
        assert_eq!(kept < removals, is_purged);
        sim.run_until_converged();
        assert!(sim.services().map(one).keys().copied().eq(1..2000));
    }
}

#[test]
fn both_sides_of_a_partition_keep_their_updates_if_one_side_has_them_in_its_log() {
    for (left, right) in [(10, 10), (10, 1000), (1000, 10)] {
        let mut sim = Sim::new(1);
        let nodes = members::<4>(&mut sim, &small());
        part(&mut sim, &nodes[..2], &nodes[2..], seconds(15));
        sim.run_for(seconds(6));
        sim.app(nodes[0]).update_object(vec![100; left]);
        sim.app(nodes[3]).update_object(vec![100; right]);
        sim.run_until_converged();
        assert_eq!(sim.services().object(nodes[1]).unwrap().len(), left + right);
        assert_eq!(sim.totals().get("objects: updates discarded"), 0);
    }
}

#[test]
fn beyond_that_the_side_with_fewer_updates_gives_them_up_and_says_so() {
    let mut sim = Sim::new(1);
    let nodes = members::<4>(&mut sim, &small());
    part(&mut sim, &nodes[..2], &nodes[2..], seconds(15));
    sim.run_for(seconds(6));
    sim.app(nodes[0]).update_object([100; 1000]);
    sim.app(nodes[3]).update_object([100; 1001]);
    sim.run_until_converged();
    assert_eq!(sim.services().object(nodes[0]).unwrap().len(), 1001);
    assert_eq!(sim.totals().get("objects: updates discarded"), 2 * 1000);
    sim.app(nodes[0]).update_object([100]);
    sim.run_until_converged();
    assert_eq!(sim.services().object(nodes[3]).unwrap().len(), 1002);
    sim.finish();
}

#[test]
fn writers_that_come_and_go_are_forgotten_and_their_writes_are_not() {
    let mut sim = Sim::new(1);
    let [stays, cut_off, visitor] = members(&mut sim, &Config::default());
    sim.app(visitor).unbind();
    part(&mut sim, &[cut_off], &[stays, visitor], seconds(1000));
    sim.run_for(seconds(6));
    for visit in 0..1200 {
        sim.app(visitor).write_map(set([visit]));
        assert!(sim.run_until(seconds(1), |sim| sim.services().map(stays).contains_key(&visit)));
        sim.app(visitor).unbind();
    }
    sim.faults().heal();
    sim.run_until_converged();
    assert_eq!(sim.services().map(cut_off).len(), 1200);
    sim.finish();
}

#[test]
fn members_compare_again_after_a_write_has_crossed_their_comparison() {
    let mut sim = Sim::new(1);
    let [one, other] = [small(), Config::default()].map(|config| sim.start(config));
    [one, other].into_iter().for_each(|node| sim.app(node).join_map_with(seconds(10)));
    sim.run_for(seconds(2));
    // The removal wins, but `one` has forgotten it when it hears of the write.
    sim.faults().partition(one, other, seconds(12));
    sim.run_for(seconds(1));
    sim.app(other).write_map(set([0]));
    sim.run_for(millis(1));
    sim.app(one).write_map([(0, None)]);
    sim.run_for(millis(1));
    // These leave no room for its tombstone, and are few enough for the log to hold all.
    sim.app(one).write_map((1000..1170).map(|key| (key, None)));
    sim.run_for(seconds(11));
    sim.faults()
        .set_conditions(NetworkConditions { delay: millis(20), ..NetworkConditions::default() });
    // Its sync requests are crossed by writes that leave the fingerprints as they are.
    let is_sync_request = |datagram: &Datagram| {
        let mut frames = data(datagram).into_iter().flat_map(|data| data.frames);
        datagram.from == one && frames.any(|f| matches!(f, Frame::Direct(p) if p.bytes[0] == 3))
    };
    for absent in 2..5 {
        sim.record();
        let until = sim.now() + seconds(2);
        while sim.now() < until && !sim.recorded().iter().any(is_sync_request) {
            sim.run_for(millis(1));
        }
        sim.app(other).write_map([(absent, None)]);
        sim.run_for(millis(1));
    }
    sim.run_for(millis(100));
    assert_ne!(sim.services().map(one), sim.services().map(other));
    sim.run_for(seconds(2));
    assert!(sim.services().map(one).is_empty() && sim.services().map(other).is_empty());
}
