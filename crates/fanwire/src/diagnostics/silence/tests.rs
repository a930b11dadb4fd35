//! What no node of this release can be made to show.

use fanwire_sys::Interface;

use super::*;

fn explain(heard: &[NodeInfo]) -> Vec<String> {
    let asker = Asker {
        id: 1.into(),
        domain: 0,
        key_id: 0,
        outsiders: Vec::new(),
        transport: Transport::Auto,
        interface: InterfaceInfo(Interface::loopback().unwrap()),
        seeds: Vec::new(),
        unheard: Vec::new(),
        patterns: vec!["t".into()],
    };
    asker.clues(heard).iter().map(Clue::to_string).collect()
}

fn publisher(domain: u32) -> NodeInfo {
    NodeInfo {
        id: 2.into(),
        address: "127.0.0.1:7700".parse().unwrap(),
        domain,
        name: String::new(),
        pid: 0,
        key_id: 0,
        publishes: true,
        transport: Transport::Auto,
        topics: Vec::new(),
        patterns: Vec::new(),
        regions: Vec::new(),
        complete: false,
        statistics: None,
    }
}

#[test]
fn a_publisher_that_gives_no_statistics_is_said_not_to_answer() {
    assert!(explain(&[publisher(0)])[0].contains("does not answer"));
}

#[test]
fn a_crowd_gives_few_clues_and_domains_that_publish_come_first() {
    let mut crowd: Vec<_> = (1..100).map(publisher).collect();
    crowd.iter_mut().for_each(|node| node.publishes = node.domain == 50);
    let clues = explain(&crowd);
    assert!(clues[0].ends_with("try --domain 50") && clues.len() == MOST + 1, "{clues:?}");
}
