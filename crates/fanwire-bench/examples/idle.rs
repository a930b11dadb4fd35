//! An idle publisher, which `benchmarks/run idle` watches: `idle INTERFACE TOPICS`.
//!
//! It prints when a subscriber of its own has had a first message, opens the other topics, and
//! stays until its standard input ends.

use std::error::Error;
use std::time::{SystemTime, UNIX_EPOCH};
use std::{env, io};

use fanwire::{Event, Node, Settings};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [interface, topics] = arguments.as_slice() else {
        return Err("usage: idle INTERFACE TOPICS".into());
    };
    let settings = Settings::new().set("interface", interface)?.set("transport", "multicast")?;
    let node = Node::open(settings)?;

    let mut subscriber = node.subscribe("idle.1")?;
    let mut publishers = vec![node.publisher("idle.1")?];
    publishers[0].publish(&[0; 32])?;
    while !matches!(subscriber.recv()?, Event::Message(_)) {}
    println!("first {}", SystemTime::now().duration_since(UNIX_EPOCH)?.as_nanos());
    drop(subscriber);

    for number in 2..=topics.parse::<usize>()? {
        let mut publisher = node.publisher(&format!("idle.{number}"))?;
        publisher.publish(&[0; 32])?;
        publishers.push(publisher);
    }
    println!("idle");
    io::copy(&mut io::stdin(), &mut io::sink())?;
    Ok(())
}
