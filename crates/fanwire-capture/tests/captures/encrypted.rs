use fanwire_capture::{Capture, Options};
use fanwire_pcap::packets::fanwire::*;
use fanwire_pcap::packets::numbered;
use fanwire_pcap::{MS, Trace};
use fanwire_proto::Keys;
use fanwire_proto::wire::{Channel, Envelope, Packet, Series};
use serde_json::json;

use crate::{analyze_with, assert_has};

const SENDER: &str = "10.0.0.1:900";
const SUBSCRIBER: &str = "10.0.0.2:902";
const GROUP: &str = "239.192.1.1:7641";

fn keys(byte: u8) -> Keys {
    Keys::new(&[byte; 32], None)
}

fn encrypt(packet: &[u8]) -> Vec<u8> {
    let (header, decoded) = Packet::decode(packet).unwrap();
    let (series, number) = match decoded {
        Packet::Data(data) => (Series::Lane(data.lane), data.number),
        _ => (Series::Control(Channel::Unicast), 1),
    };
    let envelope = Envelope { header, series, number, key_id: keys(1).id(), salt: 5 };
    keys(1).encrypt_packet(&envelope, packet).unwrap()
}

/// Packet 1 is lost and repaired, and the two packets after it come as a bundle.
fn encrypted_lane() -> Vec<u8> {
    let nth = |number: u64| encrypt(&data(2, number, &[run(0, number + 1..number + 2)]));
    let mut trace = Trace::default();
    trace
        .udp(0, SENDER, GROUP, &encrypt(&data(2, 0, &[bind(0, "prices"), run(0, 1..2)])))
        .udp(MS, SENDER, GROUP, &[nth(2), nth(3)].concat())
        .udp(2 * MS, SUBSCRIBER, SENDER, &encrypt(&nak(7, 2, 1, 1)))
        .udp(3 * MS, SENDER, SUBSCRIBER, &nth(1));
    trace.pcap()
}

#[test]
fn without_its_key_an_encrypted_lane_shows_its_gaps_and_nothing_else() {
    for keys in [None, Some(keys(2))] {
        let report = analyze_with(&encrypted_lane(), &Options { keys, ..Options::default() });
        let lane = json!({
            "data_packets": 4, "sealed": 4, "messages": 0, "topics": [],
            "gaps": 1, "repairs": 1, "unrepaired": 0, "requests": 0,
        });
        let counts = json!({"fanwire_packets": 5, "fanwire_sealed": 5, "fanwire_unknown": 0});
        assert_has(&report, counts);
        assert_has(&report.lanes, json!([lane]));
        assert!(report.choose(None).is_err());
    }
}

#[test]
fn with_its_key_it_reads_as_a_plain_one() {
    let (file, options) = (encrypted_lane(), Options { keys: Some(keys(1)), ..Options::default() });
    let report = analyze_with(&file, &options);
    let lane = json!({"data_packets": 4, "sealed": 0, "messages": 4, "gaps": 1, "requests": 1});
    assert_has(&report, json!({"fanwire_sealed": 0, "lanes": [lane]}));
    let (stream, mut messages) = (report.choose(Some("prices")).unwrap(), Vec::new());
    let keep = |_, bytes: &[u8]| String::from_utf8(bytes.into()).map(|text| messages.push(text));
    fanwire_capture::extract(Capture::open(&*file).unwrap(), &options, stream, keep).unwrap();
    assert_eq!(messages, numbered(1..5));
}
