//! Round trips through Fanwire's public API. The variants `thread` and `request` have default
//! settings, and in `spin` and `loan` the caller drives the node.

use std::time::Duration;

use fanwire::{Error, Event, Node, Publisher, Reactor, Settings, Subscriber};
use rust_peers::{Options, PATIENCE, Result, ping, pong, spin};

const MEETING: Duration = Duration::from_secs(10);

fn unless_late<T>(result: fanwire::Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::TimedOut) => Ok(None),
        other => Ok(Some(other?)),
    }
}

fn send(options: &Options, publisher: &mut Publisher, message: &[u8]) -> Result {
    let written = &message[..options.written()];
    if written.len() == message.len() {
        return Ok(publisher.publish(message)?);
    }
    let mut loan = publisher.loan(message.len())?;
    loan[..written.len()].copy_from_slice(written);
    loan.commit();
    Ok(())
}

fn receive<T>(
    subscriber: &mut Subscriber,
    spins: bool,
    mut handle: impl FnMut(&[u8]) -> T,
) -> Result<Option<T>> {
    if spins {
        return spin(|| {
            let mut handled = None;
            subscriber.poll(1, |event| {
                if let Event::Message(message) = event {
                    handled = Some(handle(message.data));
                }
            })?;
            Ok(handled)
        });
    }
    while let Some(event) = unless_late(subscriber.recv_timeout(PATIENCE))? {
        if let Event::Message(message) = event {
            return Ok(Some(handle(message.data)));
        }
    }
    Ok(None)
}

fn by_request(options: &Options, node: &Node) -> Result {
    if options.leads {
        return ping(options, |message| {
            let reply = node.request("there", message, PATIENCE);
            Ok(reply.ok().and_then(|reply| options.check(&reply.data)))
        });
    }
    let mut responder = node.responder("there")?;
    pong(options, || {
        let request = unless_late(responder.recv_timeout(PATIENCE))?;
        Ok(request.map(|request| request.reply(request.data())).transpose()?.is_some())
    })
}

fn main() -> Result {
    let options = &Options::from_arguments()?;
    let spins = matches!(&*options.variant, "spin" | "loan");
    let settings =
        if options.is_local { Settings::new() } else { Settings::new().interface("eth0") };
    let node = Node::open(settings.reactor(if spins { Reactor::Caller } else { Reactor::Thread }))?;
    if options.variant == "request" {
        return by_request(options, &node);
    }
    let (outward, inward) = options.topics();
    let (publisher, subscriber) = (&mut node.publisher(outward)?, &mut node.subscribe(inward)?);
    publisher.wait_for_subscribers(1, MEETING)?;
    if options.leads {
        ping(options, |message| {
            send(options, publisher, message)?;
            Ok(receive(subscriber, spins, |echo| options.check(echo))?.flatten())
        })
    } else {
        pong(options, || {
            let echoed = receive(subscriber, spins, |message| send(options, publisher, message))?;
            Ok(echoed.transpose()?.is_some())
        })
    }
}
