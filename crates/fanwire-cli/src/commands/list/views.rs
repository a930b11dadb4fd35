//! The views that `fanwire ls` shows: each topic's present one, or one topic's as they come.

use std::collections::BTreeSet;
use std::io::{ErrorKind, Write};
use std::time::{Duration, Instant};

use fanwire::{Error, Node, NodeInfo, View, Views};
use serde_json::{Value, json};

use super::{ids, some_of};
use crate::common::interrupt;
use crate::common::io::stderr::{plain, say};
use crate::common::io::stdio::BlockingFile;
use crate::common::node::args::print_notices;
use crate::common::outcome::{Failure, Outcome};

/// Well within what a node may watch.
const TOPICS_AT_ONCE: usize = 4096;

/// How long to wait for one topic's first view.
const VIEW_TIMEOUT: Duration = Duration::from_secs(5);

pub struct CurrentViews {
    views: Vec<(String, View)>,
    /// The numbers are every node's. Otherwise they would be this command's own, and all 1.
    agreed: bool,
}

impl CurrentViews {
    /// Of each topic that one of `nodes` publishes, or names in a pattern with no wildcard.
    /// Those of requests and live objects have no views. `None` if the command is interrupted.
    pub fn of(node: &Node, nodes: &[&NodeInfo]) -> Result<Option<Self>, Failure> {
        let published = nodes.iter().flat_map(|node| &node.topics).map(|topic| &topic.name);
        let wanted = nodes.iter().flat_map(|node| &node.patterns).filter(|p| !p.contains('*'));
        let named = published.chain(wanted).filter(|topic| fanwire::check_topic(topic).is_ok());
        let topics = Vec::from_iter(named.collect::<BTreeSet<_>>());
        let mut current = Self { views: Vec::new(), agreed: node.uses_etcd() };
        for topics in topics.chunks(TOPICS_AT_ONCE) {
            let watches: Result<Vec<_>, _> = topics.iter().map(|topic| node.watch(topic)).collect();
            for mut watch in watches? {
                match first_view(&mut watch) {
                    Ok(view) => current.views.push((watch.topic().into(), view)),
                    Err(Error::TimedOut) if interrupt::requested() => return Ok(None),
                    Err(Error::TimedOut) => {
                        say!("not every view could be had in time; try again");
                        return Ok(Some(current));
                    }
                    Err(error) => return Err(error.into()),
                }
            }
        }
        Ok(Some(current))
    }

    pub fn json(&self) -> Value {
        let object = |(topic, view): &(String, View)| {
            let mut object = object(topic, view);
            object["number"] = json!(self.agreed.then_some(view.number));
            object
        };
        self.views.iter().map(object).collect()
    }

    pub fn rows(&self) -> impl Iterator<Item = [String; 4]> {
        self.views.iter().map(|(topic, view)| {
            let number = if self.agreed { view.number.to_string() } else { "-".into() };
            let [publishers, subscribers] =
                [&view.publishers, &view.subscribers].map(|nodes| some_of(nodes, nodes.len()));
            [topic.clone(), number, publishers, subscribers]
        })
    }
}

fn first_view(watch: &mut Views) -> fanwire::Result<View> {
    let began = Instant::now();
    loop {
        match watch.recv_timeout(interrupt::TICK) {
            Err(Error::TimedOut) if began.elapsed() < VIEW_TIMEOUT && !interrupt::requested() => {}
            result => return result,
        }
    }
}

fn object(topic: &str, view: &View) -> Value {
    json!({
        "topic": topic,
        "number": view.number,
        "publishers": ids(&view.publishers),
        "subscribers": ids(&view.subscribers),
    })
}

fn line(topic: &str, view: &View, as_json: bool) -> String {
    if as_json {
        let mut object = object(topic, view);
        object["after_gap"] = json!(view.after_gap);
        return format!("{}\n", plain(&object.to_string()));
    }
    let [publishers, subscribers] = [&view.publishers, &view.subscribers].map(|nodes| {
        let names: Vec<_> = nodes.iter().map(ToString::to_string).collect();
        if names.is_empty() { "none".into() } else { names.join(" ") }
    });
    let gap = if view.after_gap { " (after a gap)" } else { "" };
    format!("view {}{gap}: publishers {publishers}; subscribers {subscribers}\n", view.number)
}

/// Prints each view, until the command is interrupted or its reader goes.
pub fn watch(node: &Node, topic: &str, as_json: bool) -> Result<Outcome, Failure> {
    let mut views = node.watch(topic)?;
    let mut out = BlockingFile::stdout().map_err(BlockingFile::write_failure)?;
    crate::common::io::stderr::say_ready();
    while !interrupt::requested() && !out.has_hung_up() {
        print_notices(node);
        let view = match views.recv_timeout(interrupt::TICK) {
            Err(Error::TimedOut) => continue,
            result => result?,
        };
        match out.write_all(line(topic, &view, as_json).as_bytes()) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => break,
            result => result.map_err(BlockingFile::write_failure)?,
        }
    }
    node.wait_for_discovery(Duration::ZERO)?;
    Ok(Outcome::Done)
}
