//! Prints the first COUNT messages whose topics match a pattern.

use std::error::Error;

use fanwire::{EndReason, Event};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [pattern, count] = &arguments[..] else {
        return Err("usage: subscribe PATTERN COUNT".into());
    };
    let mut remaining: u64 = count.parse().map_err(|_| "COUNT must be a whole number")?;

    let node = fanwire::Node::new()?;
    let mut subscriber = node.subscribe(pattern)?;
    eprintln!("ready");
    while remaining > 0 {
        match subscriber.recv()? {
            Event::Message(message) => {
                println!("{} {}", message.topic, String::from_utf8_lossy(message.data));
                remaining -= 1;
            }
            Event::Loss(loss) => {
                return Err(format!("lost {} messages on {}", loss.count(), loss.topic).into());
            }
            Event::End(end) if end.reason != EndReason::Closed => {
                let how = if end.reason == EndReason::Aborted { "aborted" } else { "vanished" };
                return Err(format!("the publisher of {} {how}", end.topic).into());
            }
            _ => {}
        }
    }
    Ok(())
}
