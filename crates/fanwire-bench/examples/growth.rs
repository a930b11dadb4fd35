//! What ten times the usual size costs, as the table in docs/reference/limits.md: `growth
//! [WORD...]`.
//!
//! The publisher is driven from the main thread, so that thread's processor time is its own and
//! the rest of the process's is the subscribers'. Opening, joining and closing all count.

use std::error::Error;
use std::sync::Barrier;
use std::time::Duration;
use std::{env, thread};

use fanwire::{Event, Node, Reactor, Settings, Subscription};
use fanwire_bench::process;
use fanwire_sys::CountingAllocator;
use rustix::time::{ClockId, clock_gettime};

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

const TIMEOUT: Duration = Duration::from_secs(60);
const RUNS: usize = 5;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// A case's name, its usual size, and the function that builds the load for a size.
type Case = (&'static str, usize, fn(usize) -> Load);

/// One subscription.
struct Interest {
    patterns: Vec<String>,
    topics: Vec<usize>,
}

/// The topics and subscriptions of one run. In each round, every topic has one message.
struct Load {
    topics: usize,
    rounds: usize,
    message: usize,
    nodes: Vec<Vec<Interest>>,
    /// The subscribers join by the first topic, before the others are opened.
    joins_first: bool,
}

fn topic(index: usize) -> String {
    format!("prices.{index}.last")
}

fn by_name(topics: impl IntoIterator<Item = usize>) -> Interest {
    let topics: Vec<_> = topics.into_iter().collect();
    Interest { patterns: topics.iter().copied().map(topic).collect(), topics }
}

fn by_wildcard(topics: usize) -> Interest {
    Interest { patterns: vec!["prices.**".into()], topics: (0..topics).collect() }
}

fn message(bytes: usize) -> Load {
    Load {
        topics: 1,
        rounds: 50,
        message: bytes,
        nodes: vec![vec![by_wildcard(1)]],
        joins_first: false,
    }
}

fn topics(topics: usize) -> Load {
    Load {
        topics,
        rounds: 20,
        message: 100,
        nodes: vec![vec![by_wildcard(topics)]],
        joins_first: false,
    }
}

fn patterns(count: usize) -> Load {
    Load { nodes: vec![vec![by_name(0..count)]], ..topics(count) }
}

fn wildcards(count: usize) -> Load {
    let patterns = (0..count).map(|index| format!("prices.{index}.*")).collect();
    Load { nodes: vec![vec![Interest { patterns, ..by_name(0..count) }]], ..topics(count) }
}

fn subscriptions(count: usize) -> Load {
    Load { nodes: vec![(0..count).map(|index| by_name([index])).collect()], ..topics(count) }
}

fn awaited_topics(count: usize) -> Load {
    Load { joins_first: true, ..subscriptions(count) }
}

fn subscribing_nodes(count: usize) -> Load {
    let nodes = (0..count).map(|_| vec![by_wildcard(1)]).collect();
    Load { topics: 1, rounds: 20_000, message: 100, nodes, joins_first: false }
}

/// Each topic goes to another three of seven nodes, and so has a lane to itself.
fn lanes(count: usize) -> Load {
    let sets: Vec<_> = (0_u8..128).filter(|set| set.count_ones() == 3).take(count).collect();
    let wanted = |node: u8| by_name((0..count).filter(|&index| sets[index] >> node & 1 == 1));
    let nodes = (0..7)
        .map(wanted)
        .filter(|interest| !interest.topics.is_empty())
        .map(|interest| vec![interest]);
    Load { topics: count, rounds: 10_000, message: 100, nodes: nodes.collect(), joins_first: false }
}

fn milliseconds(clock: ClockId) -> f64 {
    let time = clock_gettime(clock);
    time.tv_sec as f64 * 1e3 + time.tv_nsec as f64 / 1e6
}

fn receive(
    settings: Settings,
    interests: &[Interest],
    rounds: usize,
    finish: &Barrier,
) -> Result<()> {
    let node = Node::open(settings)?;
    let subscribe =
        |interest: &Interest| node.subscribe_with(Subscription::new(&interest.patterns));
    let mut subscribers = interests.iter().map(subscribe).collect::<fanwire::Result<Vec<_>>>()?;
    for _ in 0..rounds {
        for (subscriber, interest) in subscribers.iter_mut().zip(interests) {
            let mut owed = interest.topics.len();
            while owed > 0 {
                match subscriber.recv_timeout(TIMEOUT)? {
                    Event::Message(_) => owed -= 1,
                    Event::Start(_) => {}
                    other => return Err(format!("a message was due, not {other:?}").into()),
                }
            }
        }
    }
    finish.wait();
    Ok(())
}

/// Returns the heap in use when everything has arrived.
fn publish(settings: Settings, load: &Load, finish: &Barrier) -> Result<isize> {
    let node = Node::open(settings.reactor(Reactor::Caller))?;
    let open = |index| node.publisher(&topic(index));
    if load.joins_first {
        open(0)?.wait_for_subscribers(1, TIMEOUT)?;
    }
    let mut publishers = (0..load.topics).map(open).collect::<fanwire::Result<Vec<_>>>()?;
    let mut subscriber_counts = vec![0; load.topics];
    load.nodes
        .iter()
        .flatten()
        .flat_map(|interest| &interest.topics)
        .for_each(|&at| subscriber_counts[at] += 1);
    for (publisher, subscribers) in publishers.iter().zip(subscriber_counts) {
        publisher.wait_for_subscribers(subscribers, TIMEOUT)?;
    }
    let message = vec![0; load.message];
    for _ in 0..load.rounds {
        publishers.iter_mut().try_for_each(|publisher| publisher.publish_more(&message))?;
    }
    node.drain(TIMEOUT)?;
    let heap = CountingAllocator::bytes_in_use();
    drop(publishers);
    thread::scope(|scope| {
        scope.spawn(|| finish.wait());
        node.close();
    });
    Ok(heap)
}

/// The publisher's and the subscribers' milliseconds, and everyone's MiB.
fn measure(load: &Load) -> Result<[f64; 3]> {
    let settings = Settings::new().domain(process::run_id()?).set("transport", "multicast")?;
    let clocks = || [ClockId::ThreadCPUTime, ClockId::ProcessCPUTime].map(milliseconds);
    let (finish, began) = (&Barrier::new(load.nodes.len() + 1), clocks());
    let before = CountingAllocator::bytes_in_use();
    let heap = thread::scope(|scope| {
        for interests in &load.nodes {
            let settings = settings.clone();
            scope.spawn(move || or_exit(receive(settings, interests, load.rounds, finish)));
        }
        or_exit(publish(settings.clone(), load, finish))
    });
    let ended = clocks();
    let (own, all) = (ended[0] - began[0], ended[1] - began[1]);
    Ok([own, all - own, (heap - before) as f64 / f64::from(1 << 20)])
}

/// Ends the process on an error, because the other threads would wait at the barrier for ever.
fn or_exit<T>(result: Result<T>) -> T {
    result.unwrap_or_else(|error| {
        eprintln!("growth: {error}");
        std::process::exit(1)
    })
}

fn median(runs: &[[f64; 3]], column: usize) -> f64 {
    let mut values: Vec<_> = runs.iter().map(|run| run[column]).collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn main() -> Result<()> {
    let cases: [Case; 8] = [
        ("Bytes in a message", 1_000_000, message),
        ("Topics", 10_000, topics),
        ("Exact patterns", 1000, patterns),
        ("Patterns with a wildcard", 1000, wildcards),
        ("Subscriptions of a node", 1000, subscriptions),
        ("New topics, each for a waiting subscription", 1000, awaited_topics),
        ("Subscribing nodes", 10, subscribing_nodes),
        ("Lanes", 3, lanes),
    ];
    let words: Vec<String> = env::args().skip(1).collect();
    println!("| What | Sizes | Publisher's CPU ms | Subscribers' CPU ms | Heap of all, MiB |");
    println!("|---|---|---|---|---|");
    for (name, usual, load) in cases {
        if !words.iter().all(|word| name.contains(word)) {
            continue;
        }
        let (mut small, mut large) = (Vec::new(), Vec::new());
        for _ in 0..RUNS {
            small.push(measure(&load(usual))?);
            large.push(measure(&load(usual * 10))?);
        }
        let cells = [0, 1, 2].map(|column| {
            let (small, large) = (median(&small, column), median(&large, column));
            format!("{small:.1} → {large:.1} ({:.1}×)", large / small)
        });
        println!("| {name} | {usual} → {} | {} |", usual * 10, cells.join(" | "));
    }
    Ok(())
}
