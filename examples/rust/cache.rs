//! Joins a replicated map, adds the given pairs, and prints it once it has COUNT entries.

use std::error::Error;
use std::time::Duration;

const USAGE: &str = "usage: cache NAME [KEY=VALUE...] COUNT";

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [name, pairs @ .., count] = &arguments[..] else { return Err(USAGE.into()) };
    let pairs: Option<Vec<_>> = pairs.iter().map(|pair| pair.split_once('=')).collect();
    let (pairs, count) = pairs.zip(count.parse::<usize>().ok()).ok_or(USAGE)?;

    let node = fanwire::Node::new()?;
    let cache = node.map(name, Duration::MAX)?;
    eprintln!("ready");
    for (key, value) in pairs {
        cache.set(key, value)?;
    }

    let mut changes = cache.watch()?;
    while cache.len()? < count {
        changes.recv()?;
    }
    for (key, value) in cache.entries()? {
        println!("{}={}", String::from_utf8_lossy(&key), String::from_utf8_lossy(&value));
    }
    // This waits for the other members to confirm the writes.
    node.close();
    Ok(())
}
