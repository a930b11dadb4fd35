//! Packets of which no copy ever arrives.

use fanwire_proto::wire::Frame;
use fanwire_proto::{Config, Pace, Repair, Transport};
use fanwire_sim::{Reader, millis, seconds};

use crate::stage::{Stage, carries, carries_message, using};

const UDP: [Transport; 2] = [Transport::Multicast, Transport::Unicast];

/// The slow stream keeps raising the member's credit, which must not pass for progress.
#[test]
fn a_packet_that_cannot_be_repaired_is_reported_after_max_stall_and_the_stream_goes_on() {
    let ways = [
        using(Transport::Multicast),
        using(Transport::Unicast),
        Config { pace: Pace::Source, ..Config::default() },
        Config { repair: Repair::Peers, ..Config::default() },
    ];
    for config in ways {
        let mut stage = Stage::new(config, &[Reader::PROMPT; 3]);
        let unlucky = stage.nodes[0];
        stage.sim.excuse(stage.publisher, unlucky);
        stage.sim.intercept(move |hop| hop.to != unlucky || !carries_message(hop, 2));
        stage.publish_steadily(100, millis(170));
        let stream = stage.stream(0);
        assert_eq!((stream.delivered, &stream.losses[..]), (99, &[2..=2][..]));
        assert!((seconds(10)..seconds(12)).contains(&stream.longest_delay), "{stream:?}");
        assert_eq!([1, 2].map(|other| stage.stream(other).delivered), [100; 2]);
        assert_eq!(stage.sent().subscribers_left_behind, 1);
        stage.sim.finish();
    }
}

#[test]
fn a_fragment_that_is_gone_for_good_costs_one_message_and_the_next_arrives_whole() {
    const LEN: usize = 6000;
    let hasty = Reader { max_delay: Some(millis(2)), ..Reader::PROMPT };
    let eager = Reader { arrival: true, ..Reader::PROMPT };
    for transport in UDP {
        for reader in [Reader::PROMPT, hasty, eager] {
            for byte in [0, LEN / 2, LEN - 1] {
                let mut stage = Stage::new(using(transport), &[reader]);
                stage.sim.excuse(stage.publisher, stage.nodes[0]);
                let is_doomed = move |frame: Frame<'_>| {
                    matches!(frame, Frame::Fragment(part) if part.seq == 2
                        && (part.offset..part.offset + part.bytes.len()).contains(&byte))
                };
                stage.sim.intercept(move |hop| !carries(hop, is_doomed));
                // Apart, so that no packet holds parts of two.
                for _ in 0..4 {
                    stage.publish(1, LEN);
                    stage.sim.run_for(millis(1));
                }
                stage.sim.run_for(seconds(12));
                let stream = stage.stream(0);
                let told = (stream.delivered, &stream.losses[..]);
                assert_eq!(told, (3, &[2..=2][..]), "{transport}, byte {byte}, {reader:?}");
                stage.sim.finish();
            }
        }
    }
}
