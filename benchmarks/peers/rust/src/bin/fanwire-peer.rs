//! Round trips and streams through Fanwire's public API. The words of a variant are joined by `+`.
//!
//! | Word | Meaning |
//! |---|---|
//! | `thread` | Default settings |
//! | `spin` | The caller drives the node, and never sleeps |
//! | `request` | A round trip is a request and its reply, with default settings |
//! | `loan` | As `spin`, and a ping is a loan of which eight bytes are written |
//! | `plain` | A flat-out stream uses `publish` in place of `publish_more` |
//! | `x4` | Four threads stream, each with a publisher and a topic of its own |

use std::time::Duration;

use fanwire::{Error, Event, Node, Publisher, Settings, Subscriber};
use rust_peers::round_trip::{check, ping, pong};
use rust_peers::stream::{self, Outlet};
use rust_peers::{Options, PATIENCE, Result, Role, spin};

const MEETING: Duration = Duration::from_secs(10);

fn unless_late<T>(result: fanwire::Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::TimedOut) => Ok(None),
        other => Ok(Some(other?)),
    }
}

fn send(options: &Options, publisher: &mut Publisher, message: &[u8]) -> Result {
    let written = &message[..options.written];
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
    if options.role == Role::Ping {
        return ping(options, |message| {
            let reply = node.request("there", message, PATIENCE);
            Ok(reply.ok().and_then(|reply| check(options, &reply.data)))
        });
    }
    let mut responder = node.responder("there")?;
    pong(options, || {
        let request = unless_late(responder.recv_timeout(PATIENCE))?;
        Ok(request.map(|request| request.reply(request.data())).transpose()?.is_some())
    })
}

fn by_messages(options: &Options, node: &Node) -> Result {
    let ((outward, inward), spins) = (options.topics(), !options.sleeps);
    let (publisher, subscriber) = (&mut node.publisher(outward)?, &mut node.subscribe(inward)?);
    publisher.wait_for_subscribers(1, MEETING)?;
    if options.role == Role::Ping {
        return ping(options, |message| {
            send(options, publisher, message)?;
            Ok(receive(subscriber, spins, |echo| check(options, echo))?.flatten())
        });
    }
    pong(options, || {
        let echoed = receive(subscriber, spins, |message| send(options, publisher, message))?;
        Ok(echoed.transpose()?.is_some())
    })
}

/// With `MORE`, each message says that more follows.
struct Topic<'a, const MORE: bool> {
    node: &'a Node,
    publisher: Publisher,
}

impl<const MORE: bool> Outlet for Topic<'_, MORE> {
    type Error = Error;

    #[inline]
    fn publish(&mut self, message: &[u8]) -> fanwire::Result<()> {
        if MORE { self.publisher.publish_more(message) } else { self.publisher.publish(message) }
    }

    fn idle(&mut self) -> fanwire::Result<()> {
        self.node.drive().map(drop)
    }
}

fn send_streams<const MORE: bool>(options: &Options, node: &Node) -> Result {
    let mut topics = Vec::new();
    for stream in 0..options.threads {
        let publisher = node.publisher(&format!("lane.0.{stream}"))?;
        publisher.wait_for_subscribers(1, MEETING)?;
        topics.push(Topic::<MORE> { node, publisher });
    }
    stream::send(options, topics.into_iter())
}

fn receive_streams(options: &Options, node: &Node) -> Result {
    let mut subscriber = node.subscribe("lane.0.*")?;
    stream::recv(options, |tally| {
        if options.sleeps {
            unless_late(subscriber.wait(PATIENCE))?;
        }
        subscriber.poll(1024, |event| {
            if let Event::Message(message) = event {
                tally.account(message.data);
            }
        })?;
        Ok(())
    })
}

fn open(options: &Options) -> Result<Node> {
    let transport = if options.transport == "ipc" { "shm" } else { &options.transport };
    let mut settings =
        Settings::new().set("interface", &options.local)?.set("transport", transport)?;
    if !options.sleeps {
        settings = settings.set("reactor", "caller")?.set("idle", "spin")?;
    }
    Ok(Node::open(settings)?)
}

fn main() -> Result {
    let options = &Options::from_arguments()?;
    let node = &open(options)?;
    match options.role {
        Role::Ping | Role::Pong if options.has("request") => by_request(options, node),
        Role::Ping | Role::Pong => by_messages(options, node),
        Role::Send if options.rate > 0 || options.has("plain") => {
            send_streams::<false>(options, node)
        }
        Role::Send => send_streams::<true>(options, node),
        Role::Recv => receive_streams(options, node),
    }
}
