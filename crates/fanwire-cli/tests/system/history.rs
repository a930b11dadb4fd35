//! A subscriber that joins in mid-stream and replays the history, under loss.

use crate::lab::Lab;
use crate::support::{assert_accounts_for, feed};

lab_tests! {
    one_that_joins_halfway_gets_all_by_multicast: 3 hosts, |lab| joins_halfway(lab, "multicast");
    one_that_joins_halfway_gets_all_by_unicast: 3 hosts, |lab| joins_halfway(lab, "unicast");
    one_that_joins_halfway_gets_all_by_tcp: 3 hosts, |lab| joins_halfway(lab, "tcp");
}

const PUBLISHED: u64 = 40_000;
const WIDTH: usize = 100;

/// The second half is published while the history of the first is on its way, with 3% loss.
fn joins_halfway(lab: &Lab, transport: &str) {
    lab.lose(1..=3, 3);
    let early = lab.sub(2, "t --json --until-end --node-timeout 60s");
    let mut publisher = lab.publish(&format!(
        "t --retain {PUBLISHED} --history-limit 20Mbit --wait-for 1 --transport {transport} \
         --node-timeout 60s --stats stats"
    ));
    publisher.feed(feed::numbered_lines(1..=PUBLISHED / 2, WIDTH));
    early.stdout.wait_for_number(PUBLISHED / 2);

    let late =
        lab.sub(3, &format!("t --json --until-end --history {PUBLISHED} --node-timeout 60s"));
    late.stdout.wait_for(r#""event":"message""#);
    publisher.feed(feed::numbered_lines(PUBLISHED / 2 + 1..=PUBLISHED, WIDTH));
    publisher.close_input().finish().exits(0);
    for subscriber in [early, late] {
        assert_eq!(assert_accounts_for(&subscriber.finish().exits(0).json_lines(), PUBLISHED), 0);
    }
    let (history, half) = (lab.sandbox.counter("stats", "history_bytes_sent"), PUBLISHED / 2);
    assert!((half..2 * half).contains(&(history / WIDTH as u64)), "{history} bytes of history");
}
