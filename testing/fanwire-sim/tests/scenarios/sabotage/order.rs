//! Messages that overtake those of another topic.

use fanwire_proto::{Config, TrafficClass};
use fanwire_sim::{CommonDefect, Consumer, micros};

use super::first_violation;
use crate::fixture::{Fixture, carries_message, with_flow};

/// The publisher has two topics on lanes of their own, which the checkers take for one order group.
/// A repair lets the second message overtake the first.
fn overtake(consumer: Consumer) {
    let mut fixture = Fixture::new(Config::default(), &[consumer]);
    let (sim, publisher) = (&mut fixture.sim, fixture.publisher);
    let other = sim.topic_with(publisher, "u", &with_flow(|it| it.class = TrafficClass::Bulk));
    sim.faults()
        .sabotage(publisher)
        .expect_policy(other, |it| it.flow.class = TrafficClass::Normal);
    sim.subscription(fixture.subscriptions[0]).add_patterns(&["u"]);
    sim.wait_for_subscribers(other, 1);
    sim.faults().drop_next(1, |hop| carries_message(hop, 1));
    sim.publish(fixture.topic, [10]);
    sim.run_for(micros(20));
    sim.publish(other, [10]);
    sim.run_until_caught_up();
}

#[test]
#[should_panic(expected = "got 1 out of order: it was published before 1 of u")]
fn a_message_that_overtakes_one_of_another_topic_is_caught() {
    overtake(Consumer::PROMPT);
}

#[test]
#[should_panic(expected = "out of order")]
fn overtaking_is_caught_in_a_passive_subscription() {
    overtake(Consumer { passive: true, ..Consumer::PROMPT });
}

#[test]
#[should_panic(expected = "out of order")]
fn overtaking_is_caught_in_a_subscription_with_a_max_delay() {
    overtake(Consumer { max_delay: Some(micros(900_000)), ..Consumer::PROMPT });
}

#[test]
#[should_panic(expected = "out of order")]
fn asking_for_a_history_that_nobody_offers_excuses_no_overtaking() {
    overtake(Consumer { history: 10, ..Consumer::PROMPT });
}

#[test]
fn the_random_scenarios_catch_an_order_group_on_two_lanes() {
    let violation = first_violation(CommonDefect::SplitsOrderGroups, 0..40);
    assert!(violation.contains("out of order"), "{violation}");
}
