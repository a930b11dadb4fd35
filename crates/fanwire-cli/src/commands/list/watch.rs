//! `fanwire ls --watch`: one topic's views, as they come.

use std::time::Duration;

use fanwire::{Error, Node, View};

use super::records::ViewEntry;
use super::tables::list_nodes;
use crate::common::io::{Stdout, say_ready};
use crate::common::node::print_notices;
use crate::common::{Failure, Outcome, interrupt, json};

/// Prints each view, until the command is interrupted or its reader goes.
pub fn run(node: &Node, topic: &str, as_json: bool) -> Result<Outcome, Failure> {
    let mut views = node.watch(topic)?;
    let mut out = Stdout::open()?;
    say_ready();
    while !interrupt::requested() && !out.has_no_reader() {
        print_notices(node);
        match views.recv_timeout(interrupt::TICK) {
            Ok(view) if as_json => out.print(&json::line(&ViewEntry::new(topic, &view)))?,
            Ok(view) => out.print(&describe(&view))?,
            Err(Error::TimedOut) => {}
            Err(error) => return Err(error.into()),
        }
    }
    node.wait_for_discovery(Duration::ZERO)?;
    Ok(Outcome::Done)
}

fn describe(view: &View) -> String {
    let [publishers, subscribers] =
        [&view.publishers, &view.subscribers].map(|nodes| list_nodes(nodes, nodes.len() as u64));
    let gap = if view.after_gap { " (after a gap)" } else { "" };
    format!("view {}{gap}: publishers {publishers}; subscribers {subscribers}\n", view.number)
}
