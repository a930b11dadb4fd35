//! Order across topics, and what it costs a publisher. The simulator's checker of order judges each
//! delivery, and the tests make sure that it had something to judge.

use fanwire_proto::wire::Frame;
use fanwire_proto::{Config, Pace, Repair};
use fanwire_sim::{
    Consumer, NetworkConditions, NodeKey, Rng, Sim, SubscriptionKey, TopicKey, micros, millis,
};

use crate::fixture::{Fixture, SHORT_QUEUE, delivered_and_lost, multicast_data, on_every_path};

const PASSIVE: Consumer = Consumer { passive: true, ..Consumer::PROMPT };

/// A subscription to all of six topics, and nodes that are free to want fewer.
struct Book {
    fixture: Fixture,
    topics: [TopicKey; 6],
    subscription: SubscriptionKey,
    rng: Rng,
}

impl Book {
    fn new(config: Config, consumer: Consumer) -> Self {
        let mut fixture = Fixture::over(config, &[Consumer::PROMPT; 4]);
        let (sim, publisher) = (&mut fixture.sim, fixture.publisher);
        let topics = ["A", "B", "C", "D", "E", "F"];
        let topics = topics.map(|kind| sim.topic(publisher, &format!("itch.{kind}")));
        let subscription = sim.subscribe_as(fixture.nodes[1], &["itch.*"], consumer);
        sim.wait_for_subscribers(topics[0], 1);
        Self { fixture, topics, subscription, rng: Rng::new(1) }
    }

    /// Publishes 50 messages on random topics, a few of them in fragments.
    fn publish_burst(&mut self) {
        for _ in 0..50 {
            let len = self.rng.pick(&[30, 30, 30, 300, 4000]);
            self.fixture.sim.publish(self.rng.pick(&self.topics), [len]);
        }
        self.fixture.sim.run_for(micros(300));
    }

    fn lose_and_reorder(&mut self) {
        let conditions =
            NetworkConditions { reordering: 0.05, ..NetworkConditions::with_loss(0.1) };
        self.fixture.sim.faults().set_conditions(conditions);
    }

    /// The messages that the subscription was delivered, and those that it lost.
    fn finish(mut self) -> (u64, u64) {
        let sim = &mut self.fixture.sim;
        sim.run_until_caught_up();
        let streams = self.topics.map(|topic| delivered_and_lost(sim, self.subscription, topic));
        let (delivered, lost) = streams.iter().fold((0, 0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
        assert!(sim.totals().get("order: changes of topic judged") >= delivered / 2);
        sim.finish();
        (delivered, lost)
    }
}

#[test]
fn a_spectator_of_one_topic_does_not_reorder_a_subscription_to_all() {
    on_every_path(|config| {
        for spectator in 0..3 {
            let mut book = Book::new(config.clone(), Consumer::PROMPT);
            book.fixture.sim.subscribe_as(book.fixture.nodes[spectator], &["itch.E"], PASSIVE);
            book.fixture.sim.wait_for_subscribers(book.topics[4], 2);
            (0..10).for_each(|_| book.publish_burst());
            assert_eq!(book.finish(), (500, 0));
        }
    });
}

#[test]
fn order_holds_under_loss_while_others_join_and_leave() {
    on_every_path(|config| {
        for max_lanes in [1, 2, 32] {
            let mut book = Book::new(Config { max_lanes, ..config.clone() }, Consumer::PROMPT);
            book.lose_and_reorder();
            let mut visitors = [None; 4];
            for _ in 0..30 {
                let (index, sim) = (book.rng.below(4), &mut book.fixture.sim);
                let patterns = [(); 2].map(|()| book.rng.pick(&["itch.A", "itch.C", "itch.E"]));
                match visitors[index].take() {
                    Some(key) => sim.subscription(key).unsubscribe(),
                    None => {
                        visitors[index] = Some(sim.subscribe(book.fixture.nodes[index], &patterns))
                    }
                }
                book.publish_burst();
            }
            assert_eq!(book.finish(), (1500, 0));
        }
    });
}

#[test]
fn a_subscription_that_loses_messages_gets_the_rest_in_order() {
    let slow = Consumer { passive: true, time_per_delivery: micros(20), ..SHORT_QUEUE };
    let impatient = Consumer { max_delay: Some(micros(50)), ..slow };
    on_every_path(|config| {
        for consumer in [slow, impatient] {
            let mut book = Book::new(config.clone(), consumer);
            book.fixture.sim.subscribe(book.fixture.nodes[1], &["itch.A", "itch.B"]);
            book.lose_and_reorder();
            (0..30).for_each(|_| book.publish_burst());
            let (delivered, lost) = book.finish();
            assert!(delivered > 0 && lost > 0 && delivered + lost == 1500, "{delivered}, {lost}");
        }
    });
}

#[test]
fn order_holds_through_a_backlog_at_either_node() {
    on_every_path(|config| {
        for pauses in [false, true] {
            let mut book = Book::new(config.clone(), SHORT_QUEUE);
            let (sim, nodes) = (&mut book.fixture.sim, &book.fixture.nodes);
            sim.subscribe(nodes[2], &["itch.*"]);
            sim.wait_for_subscribers(book.topics[0], 2);
            match pauses {
                true => sim.faults().pause(nodes[1], millis(300)),
                false => sim.faults().stop_polling(book.subscription, millis(300)),
            }
            for _ in 0..60 {
                book.publish_burst();
                book.fixture.sim.run_for(millis(7));
            }
            assert_eq!(book.finish(), (3000, 0));
        }
    });
}

#[test]
fn order_holds_for_a_subscriber_that_the_pace_overruns() {
    on_every_path(|config| {
        let config = Config { pace: Pace::Source, memory: 4 << 20, ..config };
        let mut book = Book::new(config, Consumer::PROMPT);
        book.fixture.sim.faults().pause(book.fixture.nodes[1], millis(40));
        (0..150).for_each(|_| book.publish_burst());
        let (delivered, lost) = book.finish();
        assert!(delivered > 0 && lost > 0 && delivered + lost == 7500, "{delivered}, {lost}");
    });
}

/// How a publisher comes by its topics.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Opening {
    BeforeSubscribers,
    AfterSubscribers,
    /// Before them, beside another topic that has had a large message.
    BesideLargeMessages,
}

/// How often each message is multicast on average, when 16 subscribers of 1,000 topics each want
/// those that `wants` picks.
fn multicast_sends(repair: Repair, opening: Opening, mut wants: impl FnMut(usize) -> bool) -> f64 {
    const ROUNDS: usize = 3;
    let mut sim = Sim::new(1);
    let publisher = sim.start(Config { repair, ..Config::default() });
    let names: Vec<_> = (0..1000).map(|index| format!("t.{index}")).collect();
    let open = |sim: &mut Sim| Vec::from_iter(names.iter().map(|name| sim.topic(publisher, name)));
    let other = sim.topic(publisher, "other");
    let early = (opening != Opening::AfterSubscribers).then(|| open(&mut sim));
    if opening == Opening::BesideLargeMessages {
        sim.publish(other, [300 << 10]);
        sim.run_until_caught_up();
    }
    let nodes: Vec<NodeKey> = (0..16).map(|_| sim.start(Config::default())).collect();
    for node in nodes {
        let wanted = names.iter().enumerate().filter(|(index, _)| wants(*index));
        sim.subscribe(node, &wanted.map(|(_, name)| name.as_str()).collect::<Vec<_>>());
    }
    sim.run_until_caught_up();
    sim.run_for(millis(100));
    let topics = early.unwrap_or_else(|| open(&mut sim));
    sim.run_for(millis(200));
    sim.record();
    (0..ROUNDS).for_each(|_| topics.iter().for_each(|&topic| sim.publish(topic, [32])));
    sim.run_until_caught_up();
    let frames = sim.recorded().iter().filter_map(multicast_data).flat_map(|data| data.frames);
    let count = |frame| if let Frame::Run(run) = frame { usize::from(run.count) } else { 0 };
    let wanted = topics.iter().filter(|&&topic| sim.subscribers(topic) > 0).count();
    frames.map(count).sum::<usize>() as f64 / (ROUNDS * wanted) as f64
}

#[test]
fn random_halves_of_the_topics_cost_at_most_two_multicast_sends_a_message() {
    for (repair, opening) in [
        (Repair::Sender, Opening::BeforeSubscribers),
        (Repair::Peers, Opening::BeforeSubscribers),
        (Repair::Sender, Opening::AfterSubscribers),
        (Repair::Sender, Opening::BesideLargeMessages),
    ] {
        let mut rng = Rng::new(7);
        let sends = multicast_sends(repair, opening, |_| rng.chance(0.5));
        println!("random halves, repair by {repair:?}, {opening:?}: {sends:.3} sends a message");
        assert!((1.0..=2.0).contains(&sends), "{sends}");
    }
}

#[test]
fn equal_interests_cost_one_multicast_send_a_message() {
    for repair in [Repair::Sender, Repair::Peers] {
        let sends =
            multicast_sends(repair, Opening::BeforeSubscribers, |index| index.is_multiple_of(2));
        println!("equal interests, repair by {repair:?}: {sends:.3} sends a message");
        assert_eq!(sends, 1.0);
    }
}
