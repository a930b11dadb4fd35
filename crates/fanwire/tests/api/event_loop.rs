use std::thread;

use fanwire_sys::PollSet;

use crate::support::*;

#[test]
fn an_event_loop_that_waits_only_on_the_descriptor_gets_the_whole_stream() {
    everywhere(|settings| {
        let settings = lossy(&settings, 0.05);
        let node = open(&settings);
        let mut subscriber = node.subscribe("t").unwrap();
        let mut descriptors = PollSet::new();
        descriptors.push(node.descriptor().unwrap());
        let mut seen = Vec::new();
        thread::scope(|scope| {
            scope.spawn(|| {
                let far = open(&settings);
                let mut publisher = publisher_with(1, &far, "t");
                (1..=5000).for_each(|seq| publisher.publish(&payload(seq, 700)).unwrap());
            });
            while !matches!(seen.last(), Some(Seen::End(_))) {
                let timeout = node.prepare_wait().unwrap();
                let ready = descriptors.wait(timeout.or(Some(TIMEOUT))).unwrap();
                assert!(ready > 0 || timeout.is_some(), "the descriptor never became readable");
                node.drive().unwrap();
                subscriber.poll(64, |event| seen.push(event.into())).unwrap();
            }
            node.close();
        });
        assert_eq!(account_for(5000, &seen), 0);
    });
}

#[test]
fn a_survey_lists_the_topics_and_patterns_of_other_nodes() {
    everywhere(|settings| {
        let far = open_threaded(&settings);
        let _subscriber = far.subscribe("prices.**").unwrap();
        (0..500).for_each(|n| drop(far.publisher(&format!("quiet.{n}")).unwrap()));
        publisher_with(1, &far, "prices.AAPL").publish(b"1").unwrap();
        far.drain(TIMEOUT).unwrap();
        let node = open(&settings);
        let mut surveys = (0..600).flat_map(|_| node.survey(TIMEOUT / 600).unwrap());
        let found = surveys.find(|info| info.id == far.id() && info.complete).unwrap();
        assert_eq!((found.topics.len(), found.patterns), (501, vec!["prices.**".to_owned()]));
        let apple = found.topics.last().unwrap();
        assert_eq!((&*apple.name, apple.published), ("prices.AAPL", 1));
        assert_eq!(apple.subscribers, [far.id()]);
    });
}
