//! Statistics from other nodes, metrics, and explanations of silence.

#[allow(dead_code)]
#[path = "api/support.rs"]
mod support;

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use fanwire::{
    Clue, Error, Node, NodeInfo, Obstacle, Reactor, Reception, Settings, Subscription, Transport,
};
use support::*;

/// Asks until the answer is `Some`.
#[track_caller]
fn eventually<T>(mut ask: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(answer) = ask() {
            return answer;
        }
        assert!(began.elapsed() < TIMEOUT, "gave up waiting");
        thread::sleep(Duration::from_millis(2));
    }
}

fn sample_of(observer: &Node, node: &Node, limit: usize) -> NodeInfo {
    eventually(|| {
        observer.discover(Duration::from_millis(2)).unwrap();
        let sample = observer.sample(limit, TIMEOUT).unwrap();
        sample.into_iter().find(|info| info.id == node.id() && info.statistics.is_some())
    })
}

fn serving(settings: &Settings) -> Node {
    open(&settings.clone().set("metrics", "localhost:0").unwrap())
}

fn connect(node: &Node) -> TcpStream {
    let server = TcpStream::connect(node.metrics_address().unwrap()).unwrap();
    server.set_read_timeout(Some(TIMEOUT)).unwrap();
    server
}

fn request(node: &Node, request: &[u8]) -> String {
    let (mut server, mut response) = (connect(node), String::new());
    server.write_all(request).unwrap();
    server.read_to_string(&mut response).unwrap();
    response
}

fn scrape(node: &Node) -> String {
    request(node, b"GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n")
}

#[test]
fn a_sample_has_every_subscriber_though_it_takes_many_pages_and_some_are_lost() {
    let settings = private_domain(Reactor::Thread).mtu(576).transport(Transport::Unicast);
    let (sender, observer) = (open(&settings), open(&settings.clone().inject_loss(0.2)));
    let receivers: Vec<_> = (0..40).map(|_| open(&settings)).collect();
    let _subscribers: Vec<_> =
        receivers.iter().map(|node| node.subscribe("t.0").unwrap()).collect();
    publisher_with(40, &sender, "t.0").publish(b"once").unwrap();
    // It is counted once it leaves the queue, where the discovery hold may still keep it.
    sender.drain(TIMEOUT).unwrap();
    (1..100).for_each(|nth| drop(sender.publisher(&format!("t.{nth}")).unwrap()));

    let whole = eventually(|| Some(sample_of(&observer, &sender, 100)).filter(|it| it.complete));
    let statistics = whole.statistics.unwrap();
    assert_eq!((whole.topics.len(), statistics.counters.messages_published), (100, 1));
    let mut ids: Vec<_> = receivers.iter().map(|node| (node.id(), Reception::Unicast)).collect();
    ids.sort_by_key(|(id, _)| *id);
    assert!(statistics.subscribers.iter().map(|stats| (stats.id, stats.reception)).eq(ids));

    let part =
        eventually(|| Some(sample_of(&observer, &sender, 7)).filter(|it| !it.topics.is_empty()));
    let topic_count = part.statistics.unwrap().topic_count;
    assert_eq!((part.topics.len(), topic_count, part.complete), (7, 100, false));
}

#[test]
fn a_sample_counts_conflated_messages_as_the_node_itself_does() {
    over(&[Transport::Auto], |settings| {
        let (node, observer) = (open_threaded(&settings), open(&settings));
        let _unread = node.subscribe_with(Subscription::new(["t"]).latest(true)).unwrap();
        let mut publisher = publisher_with(1, &node, "t");
        (0..10).for_each(|_| publisher.publish(b"x").unwrap());
        eventually(|| (node.counters().messages_conflated == 9).then_some(()));
        let seen = sample_of(&observer, &node, 0).statistics.unwrap().counters;
        assert_eq!((seen.messages_delivered, seen.messages_lost), (1, 9));
    });
}

#[test]
fn metrics_follow_a_busy_node_and_its_port_is_free_when_it_closes() {
    over(&[Transport::Auto], |settings| {
        let (node, receiver) = (serving(&settings), open_threaded(&settings));
        let _unread = receiver.subscribe_with(Subscription::new(["t"]).passive(true)).unwrap();
        let (mut publisher, mut published) = (publisher_with(1, &node, "t"), 0);
        thread::scope(|scope| {
            let is_served = || Some(scrape(&node)).filter(|page| page.contains("200 OK"));
            let scraper = scope.spawn(move || (0..5).for_each(|_| drop(eventually(is_served))));
            while !scraper.is_finished() {
                publisher.publish(b"x").unwrap();
                published += 1;
            }
        });
        let line = format!("\nfanwire_topic_messages_published_total{{topic=\"t\"}} {published}\n");
        let page = eventually(|| Some(scrape(&node)).filter(|page| page.contains(&line)));
        assert!(page.contains(&format!("\nfanwire_messages_published_total {published}\n")));
        assert!(page.contains(&format!("_lag_packets{{subscriber=\"{}\"}} ", receiver.id())));
        assert!(page.contains("\nfanwire_longest_delay_seconds{stage=\"late-timer\"} "));

        let address = node.metrics_address().unwrap();
        let taken = Node::open(settings.clone().metrics(address)).unwrap_err();
        assert!(taken.to_string().contains("its own port"), "{taken}");
        node.close_within(Duration::ZERO);
        TcpListener::bind(address).unwrap();
    });
}

#[test]
fn an_open_claim_gets_a_scrape_an_error_and_blocks_nothing() {
    let node = serving(&private_domain(Reactor::Caller));
    let mut publisher = node.publisher("t").unwrap();
    let claim = publisher.claim(8).unwrap();
    assert!(scrape(&node).starts_with("HTTP/1.1 503"));
    assert!(matches!(node.explain_silence(["t"]), Err(Error::ClaimOpen)));
    drop(claim);
    eventually(|| scrape(&node).starts_with("HTTP/1.1 200").then_some(()));
}

#[test]
fn series_are_bounded() {
    let settings = private_domain(Reactor::Thread).transport(Transport::Unicast);
    let node = serving(&settings);
    let receivers: Vec<_> = (0..66).map(|_| open(&settings)).collect();
    let _subscribers: Vec<_> = receivers.iter().map(|node| node.subscribe("t").unwrap()).collect();
    publisher_with(66, &node, "t");
    (1..1000).for_each(|nth| drop(node.publisher(&format!("t.{nth}")).unwrap()));
    let page = scrape(&node);
    assert!(
        page.contains("\nfanwire_topics 1000\n") && page.contains("\nfanwire_subscribers 66\n")
    );
    assert_eq!(["{topic=", "subscriber_info{"].map(|it| page.matches(it).count()), [256, 64]);
}

#[test]
fn idle_and_wrong_requests_get_their_answer_and_hold_nobody_up() {
    let node = serving(&private_domain(Reactor::Thread));
    let mut idle: Vec<_> = (0..40).map(|_| connect(&node)).collect();
    let long = format!("GET /metrics HTTP/1.1\r\nX: {}\r\n\r\n", "x".repeat(20_000));
    for (sent, status) in [
        (&b"GET /metrics?x=1 HTTP/1.0\n\n"[..], "200"),
        (b"GET / HTTP/1.1\r\n\r\n", "404"),
        (b"POST /metrics HTTP/1.1\r\nContent-Length: 1\r\n\r\nx", "405"),
        (b"HELLO\n\n", "400"),
        (b"\x16\x03\x01\xff", "400"),
        (long.as_bytes(), "431"),
    ] {
        assert_eq!(&request(&node, sent)[9..12], status);
    }
    assert!(request(&node, b"HEAD /metrics HTTP/1.1\r\n\r\n").ends_with("close\r\n\r\n"));
    assert_eq!(idle[0].read(&mut [0]).unwrap(), 0);
}

#[test]
fn silence_is_explained_by_the_publisher_of_a_matching_topic() {
    over(&[Transport::Auto], |settings| {
        let node = open(&settings.clone().transport(Transport::Unicast));
        let _subscriber = node.subscribe("t.*").unwrap();
        let obstacle = |topic: &str| match node.explain_silence([topic]).unwrap()[0] {
            Clue::Publisher { obstacle, .. } => Some(obstacle),
            _ => None,
        };
        let quiet = open_threaded(&settings);
        quiet.publisher("t.quiet").unwrap().publish(b"once").unwrap();
        eventually(|| {
            matches!(obstacle("t.quiet")?, Obstacle::Idle { published: 1, .. }).then_some(())
        });

        let other = open_threaded(&settings.clone().transport(Transport::Tcp));
        other.publisher("t.tcp").unwrap();
        let found = eventually(|| obstacle("t.tcp"));
        assert!(matches!(found, Obstacle::NoTransport { other: Transport::Tcp, .. }), "{found}");
        assert!(matches!(node.explain_silence(["t..x"]), Err(Error::Pattern { .. })));
        node.close();
    });
}
