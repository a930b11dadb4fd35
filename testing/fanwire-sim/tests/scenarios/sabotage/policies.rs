//! Nodes that ignore a topic's own policy, or the removal of a pattern.

use fanwire_proto::{Config, Delivery, TopicPolicy, Transport};
use fanwire_sim::{Consumer, millis, seconds};

use crate::fixture::{FULL, Fixture, MEGABIT, SHORT_QUEUE, using, with_flow};

fn exceed_limit_of_group(transport: Transport) {
    let mut fixture = Fixture::over(using(transport), &[Consumer::PROMPT]);
    let policy = with_flow(|flow| flow.data_limit = Some(105 * MEGABIT));
    let (_, topic) = fixture.add_stream("u", &policy, (0, Consumer::PROMPT));
    let sabotage = fixture.sim.faults().sabotage(fixture.publisher);
    sabotage.expect_policy(topic, |it| it.flow.data_limit = Some(100 * MEGABIT));
    fixture.sim.publish(topic, [FULL; 2000]);
    fixture.sim.run_until_caught_up();
}

#[test]
#[should_panic(expected = "ahead of its order group's limit")]
fn data_over_the_limit_of_its_order_group_is_caught() {
    exceed_limit_of_group(Transport::Multicast);
}

#[test]
#[should_panic(expected = "ahead of its order group's limit")]
fn records_over_the_limit_of_their_order_group_are_caught() {
    exceed_limit_of_group(Transport::Shm);
}

#[test]
#[should_panic(expected = "for no reason")]
fn the_max_stall_of_the_node_excuses_no_loss_on_a_topic_that_has_its_own() {
    let config = Config { max_stall: Some(millis(100)), backlog: 0, ..Config::default() };
    let mut fixture = Fixture::new(config, &[SHORT_QUEUE]);
    let sabotage = fixture.sim.faults().sabotage(fixture.publisher);
    sabotage.expect_policy(fixture.topic, |it: &mut TopicPolicy| it.max_stall = Some(seconds(3)));
    fixture.sim.faults().stop_polling(fixture.subscriptions[0], seconds(1));
    fixture.publish(20, FULL);
    fixture.sim.run_until_caught_up();
}

#[test]
#[should_panic(expected = "for no reason")]
fn overrunning_a_node_that_paced_by_names_is_caught() {
    let paced_by = vec!["risk".into()];
    let config = Config { name: "risk-1".into(), paced_by, memory: 4 << 20, ..Config::default() };
    let mut fixture = Fixture::new(config, &[Consumer::PROMPT]);
    let sabotage = fixture.sim.faults().sabotage(fixture.publisher);
    sabotage.expect_config(|it| it.paced_by = vec!["risk*".into()]);
    fixture.sim.faults().pause(fixture.nodes[0], millis(100));
    fixture.publish(5000, FULL);
    fixture.sim.run_until_caught_up();
}

#[test]
#[should_panic(expected = "matches no pattern")]
fn a_message_after_the_removal_of_its_pattern_is_caught() {
    let mut fixture = Fixture::with_subscribers(1);
    fixture.sim.subscription(fixture.subscriptions[0]).remove_patterns(&["t"]);
    add_behind_the_checkers_back(&mut fixture);
    fixture.publish(1, 10);
    fixture.sim.run_for(millis(10));
}

#[test]
#[should_panic(expected = "was published after its pattern was removed")]
fn a_backlog_excuses_no_message_that_is_younger_than_the_removal() {
    let mut fixture = Fixture::new(Config::default(), &[SHORT_QUEUE]);
    fixture.sim.faults().stop_polling(fixture.subscriptions[0], millis(300));
    fixture.publish(20, FULL);
    fixture.sim.run_for(millis(100));
    fixture.sim.subscription(fixture.subscriptions[0]).remove_patterns(&["t"]);
    add_behind_the_checkers_back(&mut fixture);
    fixture.sim.faults().sabotage(fixture.nodes[0]).tamper_with_deliveries(|delivery, deliver| {
        if !matches!(delivery, Delivery::Start { .. }) {
            deliver(delivery);
        }
    });
    fixture.publish(1, FULL);
    fixture.sim.run_for(seconds(1));
}

/// The node's first subscription gets the pattern `t`, and the oracle is not told.
fn add_behind_the_checkers_back(fixture: &mut Fixture) {
    let id = fixture.sim.subscription(fixture.subscriptions[0]).id;
    assert!(fixture.sim.call(fixture.nodes[0], |node| node.add_patterns(id, &["t"])));
    fixture.sim.run_for(millis(10));
}
