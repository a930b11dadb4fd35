//! Packets of which no copy ever arrives.

use fanwire_proto::wire::Frame;
use fanwire_proto::{Config, Pace, Repair, Transport};
use fanwire_sim::{Consumer, millis, seconds};

use crate::fixture::{Fixture, carries, carries_message, using};

const UDP: [Transport; 2] = [Transport::Multicast, Transport::Unicast];

/// The slow stream keeps raising the subscriber's credit, which must not pass for progress.
#[test]
fn a_packet_that_cannot_be_repaired_is_reported_after_max_stall_and_the_stream_goes_on() {
    let configs = [
        using(Transport::Multicast),
        using(Transport::Unicast),
        Config { pace: Pace::Source, ..Config::default() },
        Config { repair: Repair::Peers, ..Config::default() },
    ];
    for config in configs {
        let mut fixture = Fixture::new(config, &[Consumer::PROMPT; 3]);
        let unlucky = fixture.nodes[0];
        fixture.sim.faults().excuse(fixture.publisher, unlucky);
        fixture.sim.faults().intercept(move |hop| hop.to != unlucky || !carries_message(hop, 2));
        fixture.publish_steadily(100, millis(170));
        let stream = fixture.stream(0);
        assert_eq!((stream.delivered, &stream.losses[..]), (99, &[2..=2][..]));
        assert!((seconds(10)..seconds(12)).contains(&stream.longest_delay), "{stream:?}");
        assert_eq!([1, 2].map(|other| fixture.stream(other).delivered), [100; 2]);
        assert_eq!(fixture.sent().subscribers_left_behind, 1);
        fixture.sim.finish();
    }
}

#[test]
fn a_fragment_that_is_gone_for_good_costs_one_message_and_the_next_arrives_whole() {
    const LEN: usize = 6000;
    let with_max_delay = Consumer { max_delay: Some(millis(2)), ..Consumer::PROMPT };
    let arrival_order = Consumer { arrival: true, ..Consumer::PROMPT };
    for transport in UDP {
        for consumer in [Consumer::PROMPT, with_max_delay, arrival_order] {
            for byte in [0, LEN / 2, LEN - 1] {
                let mut fixture = Fixture::new(using(transport), &[consumer]);
                fixture.sim.faults().excuse(fixture.publisher, fixture.nodes[0]);
                let is_doomed = move |frame: Frame<'_>| {
                    matches!(frame, Frame::Fragment(part) if part.seq == 2
                        && (part.offset..part.offset + part.bytes.len()).contains(&byte))
                };
                fixture.sim.faults().intercept(move |hop| !carries(hop, is_doomed));
                // Apart, so that no packet holds parts of two.
                for _ in 0..4 {
                    fixture.publish(1, LEN);
                    fixture.sim.run_for(millis(1));
                }
                fixture.sim.run_for(seconds(12));
                let stream = fixture.stream(0);
                let told = (stream.delivered, &stream.losses[..]);
                assert_eq!(told, (3, &[2..=2][..]), "{transport}, byte {byte}, {consumer:?}");
                fixture.sim.finish();
            }
        }
    }
}
