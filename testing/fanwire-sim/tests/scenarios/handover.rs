//! A member leaves a live object: the others get what it had, or say that they are stale.

use std::collections::BTreeSet;

use fanwire_proto::Config;
use fanwire_proto::wire::Frame;
use fanwire_services::{RequestOutcome, Status};
use fanwire_sim::{NodeKey, Sim, micros, millis, seconds};

use crate::fixture::carries;
use crate::objects::{flood, members, set, statuses, unpaced};

/// The writer makes more updates than it can repair, while the other stands still for a second.
fn overrun(sim: &mut Sim, writer: NodeKey, slow: NodeKey) {
    sim.faults().pause(slow, seconds(1));
    sim.app(writer).write_map(flood());
    sim.app(writer).update_object([1000; 500]);
    sim.run_for(millis(400));
    assert_eq!(sim.services().map(writer).len(), 2000);
}

#[test]
fn a_closing_member_stays_until_one_that_was_overrun_has_its_writes() {
    let mut sim = Sim::new(1);
    let [writer, slow] = members(&mut sim, &unpaced());
    overrun(&mut sim, writer, slow);
    sim.close(writer);
    assert_eq!(sim.run_until_stopped(writer), []);
    assert_eq!(
        (sim.services().map(slow).len(), sim.services().object(slow).unwrap().len()),
        (2000, 500)
    );
    sim.run_for(seconds(1));
    assert_eq!(statuses(&sim, [slow]), [Status::Current]);
}

#[test]
fn a_writer_that_unbinds_still_hands_over_its_writes() {
    for closes in [false, true] {
        let mut sim = Sim::new(1);
        let [writer, slow] = members(&mut sim, &unpaced());
        overrun(&mut sim, writer, slow);
        sim.app(writer).unbind();
        if closes {
            sim.close(writer);
        }
        sim.run_for(seconds(3));
        assert_eq!(
            (sim.services().map(slow).len(), sim.services().object(slow).unwrap().len()),
            (2000, 500)
        );
        assert_eq!(
            (statuses(&sim, [slow]), sim.services().map_replica(slow).members()),
            ([Status::Current], 1)
        );
    }
}

#[test]
fn the_only_member_with_the_state_stays_for_one_that_has_just_joined() {
    let mut sim = Sim::new(1);
    let [old] = members(&mut sim, &Config::default());
    sim.app(old).write_map(set(0..100));
    sim.run_until_converged();
    let new = sim.start(Config::default());
    sim.app(new).join_map();
    // Its first sync request is lost, and repaired only when the other is closing.
    let until = sim.now() + millis(200);
    sim.faults().intercept(move |hop| {
        hop.datagram.sent_at >= until || !carries(hop, |frame| matches!(frame, Frame::Direct(_)))
    });
    sim.run_for(millis(150));
    assert_eq!(statuses(&sim, [new]), [Status::Importing]);
    sim.close(old);
    assert_eq!(sim.run_until_stopped(old), []);
    assert_eq!(sim.services().map(new).len(), 100);
}

#[test]
fn a_member_that_joins_as_the_last_one_unbinds_gets_all_of_the_map_or_begins_anew() {
    let mut sizes = BTreeSet::new();
    for delay in (0..30).map(|step| micros(step * step * 50)) {
        let mut sim = Sim::new(1);
        let [old] = members(&mut sim, &Config::default());
        sim.app(old).write_map(set(0..100));
        sim.run_until_converged();
        let new = sim.start(Config::default());
        sim.app(new).join_map();
        sim.run_for(delay);
        sim.app(old).unbind();
        sim.run_for(seconds(3));
        assert_eq!(statuses(&sim, [new]), [Status::Current], "after {delay:?}");
        sizes.insert(sim.services().map(new).len());
    }
    assert_eq!(sizes, [0, 100].into());
}

#[test]
fn writes_that_leave_with_their_writer_make_the_survivor_and_a_newcomer_stale() {
    for closes in [false, true] {
        let mut sim = Sim::new(1);
        let config = Config { linger: millis(400), ..unpaced() };
        let [writer, slow] = [(); 2].map(|()| sim.start(config.clone()));
        [writer, slow].into_iter().for_each(|node| sim.app(node).join_map_with(seconds(60)));
        sim.run_for(seconds(2));
        overrun(&mut sim, writer, slow);
        if closes {
            sim.close(writer);
            assert_eq!(sim.run_until_stopped(writer), [slow]);
        } else {
            sim.app(writer).unbind();
        }
        sim.run_for(seconds(10));
        let new = sim.start(config);
        sim.app(new).join_map();
        sim.run_for(seconds(10));
        assert!(sim.services().map(slow).len() < 2000);
        assert_eq!(statuses(&sim, [slow, new]), [Status::Stale; 2], "closes: {closes}");
        sim.run_for(seconds(45));
        assert_eq!(statuses(&sim, [slow, new]), [Status::Current; 2]);
    }
}

#[test]
fn a_member_that_never_answers_delays_a_close_by_one_linger() {
    let mut sim = Sim::new(1);
    let config = Config { linger: seconds(2), ..Config::default() };
    let [writer, prompt, stopped] = members(&mut sim, &config);
    sim.faults().pause(stopped, seconds(4));
    sim.app(writer).write_map(set([1]));
    sim.run_for(millis(1));
    let began = sim.now();
    sim.close(writer);
    assert_eq!(sim.run_until_stopped(writer), [stopped]);
    assert!(sim.now() - began < millis(2400), "{:?}", sim.now() - began);
    sim.run_until_converged();
    sim.run_for(seconds(1));
    assert_eq!(statuses(&sim, [prompt, stopped]), [Status::Current; 2]);
}

#[test]
fn members_that_are_in_sync_close_at_once_alone_or_together() {
    let mut sim = Sim::new(1);
    let nodes = members::<4>(&mut sim, &Config::default());
    for closers in [&nodes[..1], &nodes[1..]] {
        closers.iter().for_each(|&node| sim.app(node).write_map(set([1])));
        sim.run_for(millis(1));
        let began = sim.now();
        closers.iter().for_each(|&node| sim.close(node));
        closers.iter().for_each(|&node| assert_eq!(sim.run_until_stopped(node), []));
        assert!(sim.now() - began < millis(300), "{:?}", sim.now() - began);
    }
    assert_eq!(sim.totals().get("maps: times stale"), 0);
}

#[test]
fn a_writer_that_binds_again_at_once_hands_over_the_writes_of_both_bindings() {
    let mut sim = Sim::new(1);
    let [writer, slow] = members(&mut sim, &unpaced());
    overrun(&mut sim, writer, slow);
    sim.app(writer).unbind();
    sim.app(writer).write_map(set([2000]));
    sim.app(writer).update_object([10]);
    sim.run_until_converged();
    assert_eq!(
        (sim.services().map(slow).len(), sim.services().object(slow).unwrap().len()),
        (2001, 501)
    );
}

#[test]
fn a_node_that_stays_to_hand_over_declines_its_requests() {
    let mut sim = Sim::new(1);
    let [closer, asker, stopped] = members(&mut sim, &Config::default());
    sim.app(closer).respond("t");
    sim.app(closer).hold_replies(true);
    let held = sim.app(asker).ask("t", 10, seconds(30));
    sim.run_for(millis(500));
    sim.faults().pause(stopped, seconds(4));
    sim.close(closer);
    for request in [held, sim.app(asker).ask("t", 10, seconds(30))] {
        let (outcome, taken) = sim.await_results(request).outcome.unwrap();
        assert!(
            outcome == RequestOutcome::Complete && taken < seconds(1),
            "{outcome:?} after {taken:?}"
        );
    }
}
