//! The checks of requests and live objects can fail. Each test changes what the services give one
//! application, as a bug would, and expects to be caught.

use std::time::Duration;

use fanwire_proto::{Config, Time};
use fanwire_services::{CrashProbe, IncomingRequest, ReplyPoll, RequestOutcome, Status};
use fanwire_sim::{
    LogEvent, MapEvent, NodeKey, NodeSpec, Placement, Sim, WALL_ORIGIN, millis, seconds,
};

use crate::objects::{members, set};
use crate::requests::acquainted;

/// Two requests, each with a time-out of a second, and `gap` between them.
fn tamper_with_requests(
    gap: Duration,
    tamper: impl FnMut(IncomingRequest) -> Vec<IncomingRequest> + 'static,
) {
    let mut sim = Sim::new(1);
    let [asker, responder] = acquainted(&mut sim, &Config::default());
    sim.app(responder).tamperers().requests.set(tamper);
    sim.app(asker).ask("t", 100, seconds(1));
    sim.run_for(gap);
    sim.app(asker).ask("t", 100, seconds(1));
    sim.run_for(seconds(2));
}

fn alter_requests(alter: fn(&mut IncomingRequest)) {
    tamper_with_requests(millis(1), move |mut request| {
        alter(&mut request);
        vec![request]
    });
}

/// Holds back the first event, and gives it after the second.
fn swap_first_two<T>() -> impl FnMut(T) -> Vec<T> {
    let (mut held, mut is_first) = (None, true);
    move |event| {
        if std::mem::take(&mut is_first) {
            held = Some(event);
            return Vec::new();
        }
        [event].into_iter().chain(held.take()).collect()
    }
}

#[test]
#[should_panic(expected = "was altered")]
fn a_damaged_request_is_caught() {
    alter_requests(|request| request.data[50] ^= 1);
}

#[test]
#[should_panic(expected = "changed")]
fn a_request_from_the_wrong_asker_is_caught() {
    alter_requests(|request| request.token.asker = 7.into());
}

#[test]
#[should_panic(expected = "went to the wrong responder")]
fn a_request_on_another_topic_is_caught() {
    alter_requests(|request| request.topic = "elsewhere".into());
}

#[test]
#[should_panic(expected = "too long")]
fn a_request_with_too_much_time_left_is_caught() {
    alter_requests(|request| {
        request.token.earliest_deadline = request.token.earliest_deadline + millis(50)
    });
}

#[test]
#[should_panic(expected = "with no time left")]
fn a_request_with_no_time_left_is_caught() {
    alter_requests(|request| request.token.earliest_deadline = Time::ZERO);
}

#[test]
#[should_panic(expected = "RequestKey(1) came after Some(RequestKey(1))")]
fn a_doubled_request_is_caught() {
    tamper_with_requests(millis(1), |request| vec![request; 2]);
}

#[test]
#[should_panic(expected = "RequestKey(1) came after Some(RequestKey(2))")]
fn requests_out_of_order_are_caught() {
    tamper_with_requests(millis(1), swap_first_two());
}

#[test]
#[should_panic(expected = "was delivered after its time-out")]
fn an_expired_request_is_caught() {
    tamper_with_requests(seconds(2), swap_first_two());
}

/// One request is made and answered, and then the run is finished.
fn tamper_with_replies(
    tamper: impl FnMut(ReplyPoll) -> Vec<ReplyPoll> + 'static,
    timeout: Duration,
) {
    let mut sim = Sim::new(1);
    let [asker, responder] = acquainted(&mut sim, &Config::default());
    sim.app(responder).respond("a");
    sim.app(asker).tamperers().replies.set(tamper);
    sim.app(asker).ask("t", 100, timeout);
    sim.finish();
}

fn replace_end(replacement: ReplyPoll, timeout: Duration) {
    let replace = move |polled| match polled {
        ReplyPoll::Ended(_) => vec![replacement.clone()],
        other => vec![other],
    };
    tamper_with_replies(replace, timeout);
}

/// Drops the replies whose length `is_victim` picks.
fn drop_replies(is_victim: fn(usize) -> bool) {
    let drop = move |polled| match polled {
        ReplyPoll::Reply(reply) if is_victim(reply.data.len()) => Vec::new(),
        other => vec![other],
    };
    tamper_with_replies(drop, seconds(1));
}

#[test]
#[should_panic(expected = "has a reply too many")]
fn a_doubled_reply_is_caught() {
    tamper_with_replies(|polled| vec![polled; 2], seconds(1));
}

#[test]
#[should_panic(expected = "was given the wrong reply")]
fn a_damaged_reply_is_caught() {
    let damage = |mut polled| {
        if let ReplyPoll::Reply(reply) = &mut polled {
            reply.data[0] ^= 1;
        }
        vec![polled]
    };
    tamper_with_replies(damage, seconds(1));
}

#[test]
#[should_panic(expected = "has outlived its time-out")]
fn a_request_that_outlives_its_time_out_is_caught() {
    replace_end(ReplyPoll::Pending, seconds(1));
}

#[test]
#[should_panic(expected = "requests are still open")]
fn a_request_that_never_ends_is_caught() {
    replace_end(ReplyPoll::Pending, Duration::MAX);
}

#[test]
#[should_panic(expected = "timed out early")]
fn an_early_time_out_is_caught() {
    replace_end(ReplyPoll::Ended(RequestOutcome::TimedOut), seconds(1));
}

#[test]
#[should_panic(expected = "did find a responder")]
fn a_false_report_of_no_responders_is_caught() {
    replace_end(ReplyPoll::Ended(RequestOutcome::NoResponders), seconds(1));
}

#[test]
#[should_panic(expected = "the first request of")]
fn a_first_request_that_is_lost_after_the_faults_is_caught() {
    drop_replies(|len| len == 100);
}

#[test]
#[should_panic(expected = "did not hear each responder")]
fn a_later_request_that_is_lost_after_the_faults_is_caught() {
    drop_replies(|len| len > 100);
}

/// Two members. `tamper` gets the sets and removals that the second sees.
fn tamper_with_map(
    mut tamper: impl FnMut(MapEvent) -> Vec<MapEvent> + 'static,
) -> (Sim, [NodeKey; 2]) {
    let mut sim = Sim::new(1);
    let nodes = members(&mut sim, &Config::default());
    sim.app(nodes[1]).tamperers().map.set(move |event| match event {
        MapEvent::Status(_) => vec![event],
        _ => tamper(event),
    });
    (sim, nodes)
}

/// The first member makes these writes to key 1, a millisecond apart.
fn write_past(tamper: impl FnMut(MapEvent) -> Vec<MapEvent> + 'static, lengths: &[Option<usize>]) {
    let (mut sim, [writer, _]) = tamper_with_map(tamper);
    for &len in lengths {
        sim.app(writer).write_map([(1, len)]);
        sim.run_for(millis(1));
    }
    sim.run_until_converged();
}

#[test]
#[should_panic(expected = "write 0 changed")]
fn a_value_under_the_wrong_key_is_caught() {
    let move_key = |mut event| {
        if let MapEvent::Set { key, .. } = &mut event {
            *key += 1;
        }
        vec![event]
    };
    write_past(move_key, &[Some(10)]);
}

#[test]
#[should_panic(expected = "write 0 came back after it was beaten")]
fn a_removed_value_that_comes_back_is_caught() {
    let mut first = None;
    write_past(
        move |event| [event].into_iter().chain(first.replace(event)).collect(),
        &[Some(10), None],
    );
}

#[test]
#[should_panic(expected = "write 0 won after a write that had seen it")]
fn a_value_that_beats_its_replacement_is_caught() {
    write_past(swap_first_two(), &[Some(10), Some(10)]);
}

#[test]
#[should_panic(expected = "write 0 beat a later one")]
fn an_earlier_write_that_wins_is_caught_even_after_a_wall_clock_has_been_wrong() {
    let mut sim = Sim::new(1);
    let [earlier, later, observer, slow] = members(&mut sim, &Config::default());
    sim.app(slow).set_wall_clock(WALL_ORIGIN - seconds(3600));
    sim.app(observer).tamperers().map.set(swap_first_two());
    sim.faults().partition(earlier, later, seconds(1));
    for node in [earlier, later] {
        sim.app(node).write_map(set([1]));
        sim.run_for(millis(10));
    }
}

#[test]
#[should_panic(expected = "an absent key was removed")]
fn a_doubled_removal_is_caught() {
    let double = |event| vec![event; if matches!(event, MapEvent::Removed { .. }) { 2 } else { 1 }];
    write_past(double, &[Some(10), None]);
}

#[test]
#[should_panic(expected = "no removal can have beaten it")]
fn a_value_that_vanishes_is_caught() {
    let remove = |event| match event {
        MapEvent::Set { key, writer, .. } => vec![event, MapEvent::Removed { key, writer }],
        other => vec![other],
    };
    write_past(remove, &[Some(10)]);
}

#[test]
#[should_panic(expected = "the Map differs between")]
fn maps_that_never_converge_are_caught() {
    write_past(|_| Vec::new(), &[Some(10)]);
}

#[test]
#[should_panic(expected = "a write did not take effect")]
fn an_own_write_that_has_no_effect_is_caught() {
    let (mut sim, [_, tampered]) = tamper_with_map(|_| Vec::new());
    sim.app(tampered).write_map(set([1]));
    sim.run_for(millis(1));
}

#[test]
#[should_panic(expected = "a watcher's copy differs from its map")]
fn a_change_that_a_watcher_misses_is_caught() {
    let mut sim = Sim::new(1);
    let [alone] = members(&mut sim, &Config::default());
    let [writer] = members(&mut sim, &Config::default());
    sim.app(alone).tamperers().map.set(|_| Vec::new());
    sim.app(writer).write_map(set([1]));
    sim.run_for(seconds(1));
    sim.app(writer).unbind();
    sim.run_until_converged();
}

/// One of two members makes two updates. The second member sees them through `tamper`.
fn update_past(tamper: impl FnMut(LogEvent) -> Vec<LogEvent> + 'static, updater: usize) {
    let mut sim = Sim::new(1);
    let nodes = members::<2>(&mut sim, &Config::default());
    sim.app(nodes[1]).tamperers().log.set(tamper);
    sim.app(nodes[updater]).update_object([10, 10]);
    sim.run_until_converged();
}

#[test]
#[should_panic(expected = "was applied twice")]
fn a_doubled_update_is_caught() {
    update_past(|event| vec![event; 2], 0);
}

#[test]
#[should_panic(expected = "was applied out of order")]
fn updates_out_of_order_are_caught() {
    update_past(swap_first_two(), 0);
}

#[test]
#[should_panic(expected = "1 updates were undone, and 0 reported discarded")]
fn an_update_that_is_undone_in_silence_is_caught() {
    let mut is_first = true;
    let undo_first = move |event| match std::mem::take(&mut is_first) {
        true => vec![event, LogEvent::Restored([].into())],
        false => Vec::new(),
    };
    update_past(undo_first, 0);
}

#[test]
#[should_panic(expected = "the AppendLog differs between")]
fn objects_that_never_converge_are_caught() {
    update_past(|_| Vec::new(), 0);
}

#[test]
#[should_panic(expected = "did not take effect")]
fn an_own_update_that_has_no_effect_is_caught() {
    update_past(|_| Vec::new(), 1);
}

/// From now on, the member's map is said to have this status whenever it has a change.
fn claim_status(sim: &mut Sim, node: NodeKey, status: Status) {
    sim.app(node).tamperers().map.set(move |event| match event {
        MapEvent::Status(_) => vec![MapEvent::Status(status)],
        other => vec![other, MapEvent::Status(status)],
    });
}

#[test]
#[should_panic(expected = "is still importing")]
fn an_import_that_never_ends_is_caught() {
    let mut sim = Sim::new(1);
    let node = sim.start(Config::default());
    claim_status(&mut sim, node, Status::Importing);
    sim.app(node).join_map();
    sim.run_until_converged();
}

#[test]
#[should_panic(expected = "is stale for no reason")]
fn a_false_stale_is_caught_although_members_have_crashed_and_left() {
    let mut sim = Sim::new(1);
    let [stayer, crashed, leaver] = members(&mut sim, &Config::default());
    claim_status(&mut sim, stayer, Status::Stale);
    sim.app(crashed).write_map(set([1]));
    sim.app(leaver).write_map(set([2]));
    sim.run_for(seconds(1));
    sim.faults().crash(crashed);
    sim.app(leaver).unbind();
    sim.finish();
}

#[test]
#[should_panic(expected = "is stale for no reason")]
fn a_stale_that_outlasts_its_reason_is_caught() {
    let mut sim = Sim::new(1);
    let [stayer, crashed] = [(); 2].map(|()| sim.start(Config::default()));
    [stayer, crashed].into_iter().for_each(|node| sim.app(node).join_map_with(seconds(30)));
    sim.run_for(seconds(2));
    claim_status(&mut sim, stayer, Status::Stale);
    sim.faults().partition(stayer, crashed, seconds(100));
    [stayer, crashed].into_iter().for_each(|node| sim.app(node).write_map(set([1])));
    sim.run_for(millis(1));
    sim.faults().crash(crashed);
    // The lost write excuses the status at first.
    sim.run_until_converged();
    assert!(sim.elapsed() < seconds(3));
    sim.run_for(seconds(60));
    sim.run_until_converged();
}

#[test]
#[should_panic(expected = "is current, though no member could look for others")]
fn a_map_that_is_current_before_its_seed_has_answered_is_caught() {
    let mut sim = Sim::new(1);
    // This member can look, but the other never hears of it.
    let [unheard] = members(&mut sim, &Config::default());
    let seeds = vec![Placement { host: 9, port: 7000, host_only: false }.address()];
    let node = sim.start(NodeSpec { seeds, ..Config::default().into() });
    sim.faults().partition(node, unheard, seconds(100));
    claim_status(&mut sim, node, Status::Current);
    sim.app(node).join_map();
    sim.run_for(seconds(10));
}

#[test]
#[should_panic(expected = "for crashed")]
fn a_probe_that_takes_a_live_member_for_crashed_is_caught() {
    let mut sim = Sim::new(1);
    let [one, other] = members(&mut sim, &Config::default());
    sim.app(one)
        .tamperers()
        .probes
        .set(|probe| vec![CrashProbe { address: (probe.address.ip(), 1).into(), ..probe }]);
    sim.faults().partition(one, other, seconds(10));
    sim.run_for(seconds(10));
}
