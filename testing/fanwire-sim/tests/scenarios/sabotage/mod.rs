//! The checkers can fail. Each test here makes a node misbehave as a bug would, and expects the
//! panic of the checker that is there to catch it.

mod excuses;
mod isolation;
mod liveness;
mod order;
mod policies;
mod promise;
mod services;
mod wire;

use fanwire_proto::wire::Frame;
use fanwire_proto::{Config, Delivery};
use fanwire_sim::{CommonDefect, Consumer, RandomScenario, micros};

use crate::fixture::{Fixture, carries, carries_message};

/// A fixture in which the first of two messages is dropped once.
fn with_one_drop(config: Config, consumer: Consumer) -> Fixture {
    let mut fixture = Fixture::new(config, &[consumer]);
    fixture.sim.faults().drop_next(1, |hop| carries_message(hop, 1));
    fixture.publish(1, 10);
    fixture.sim.run_for(micros(100));
    fixture.publish(1, 10);
    fixture
}

/// The first subscriber's application gets what `replace` returns in place of each delivery.
fn replace_deliveries(fixture: &mut Fixture, replace: fn(Delivery<'_>) -> Vec<Delivery<'_>>) {
    fixture.sim.faults().sabotage(fixture.nodes[0]).tamper_with_deliveries(
        move |delivery, deliver| {
            replace(delivery).into_iter().for_each(deliver);
        },
    );
}

/// The violation that the first of these seeds to fail reports, when all its nodes have a defect.
fn first_violation(defect: CommonDefect, mut seeds: impl Iterator<Item = u64>) -> String {
    let failure = seeds.find_map(|seed| {
        let mut scenario = RandomScenario::new(seed);
        scenario.sim.common_defect = Some(defect);
        scenario.run().err()
    });
    failure.expect("no seed noticed").violation
}

#[test]
fn a_sabotaged_scenario_fails_with_the_command_that_replays_it() {
    let sabotaged = |seed| {
        let mut scenario = RandomScenario::new(seed);
        scenario.sim.faults().intercept(|hop| !carries(hop, |frame| frame == Frame::Resume));
        scenario.run()
    };
    let failure = (0..10).find_map(|seed| sabotaged(seed).err()).expect("no seed noticed");
    assert!(failure.to_string().contains(&format!("scripts/simulate 1 {}`", failure.seed)));
    assert_eq!(sabotaged(failure.seed), Err(failure));
}
