//! Waits for one subscriber, and publishes each argument.

use std::error::Error;
use std::time::Duration;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [topic, messages @ ..] = &arguments[..] else {
        return Err("usage: publish TOPIC MESSAGE...".into());
    };

    let node = fanwire::Node::new()?;
    let mut publisher = node.publisher(topic)?;
    publisher.wait_for_subscribers(1, Duration::MAX)?;
    for message in messages {
        publisher.publish(message.as_bytes())?;
    }
    // This waits for the subscribers to confirm what they were sent.
    node.close();
    Ok(())
}
