//! Opening a command's node, and closing it however the command ends.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use fanwire::{Node, NodeInfo, Settings};

use super::stats::{self, StatsFile};
use crate::common::io::say;
use crate::common::text::counted;
use crate::common::{Failure, interrupt};

/// How long a node may take to close when its command is interrupted or has failed.
pub const QUICK_CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

/// An open node, and the file that its counters go to at the end.
pub(super) struct OpenNode<'a> {
    pub node: Arc<Node>,
    stats: Option<StatsFile<'a>>,
}

impl<'a> OpenNode<'a> {
    pub fn open(
        mut settings: Settings,
        is_observer: bool,
        stats: Option<&'a Path>,
    ) -> Result<Self, Failure> {
        let network =
            settings.get("interface")?.or(settings.get("peer")?).or(settings.get("etcd")?);
        if is_observer && network.is_none() {
            // An observer has nothing to keep from other users, and should find those of their
            // nodes that are open to the host.
            settings = settings.interface("lo");
        }
        let node = Arc::new(Node::open(settings)?);
        let stats = stats.map(StatsFile::create).transpose()?;
        if network.is_some() {
            say!("using interface {}", node.interface());
        }
        if let Some(second) = node.redundant_interface() {
            say!("using redundant interface {second}");
        }
        if let Some(address) = node.metrics_address() {
            say!("serving metrics at http://{address}/metrics");
        }
        Ok(Self { node, stats })
    }

    /// Closes the node if it is still open, as aborted if the work failed. Then writes `--stats`
    /// and prints the last notices.
    pub fn finish<T>(self, work: Result<T, Failure>) -> Result<T, Failure> {
        let Self { node, stats } = self;
        match work {
            Ok(_) => node.close_within(QUICK_CLOSE_TIMEOUT),
            Err(_) => node.abort_within(QUICK_CLOSE_TIMEOUT),
        };
        let result = match stats {
            Some(file) => file.finish(&stats::counters(&node), work),
            None => work,
        };
        print_notices(&node);
        result
    }
}

/// Prints what the node has to tell a person.
pub fn print_notices(node: &Node) {
    while let Some(notice) = node.next_notice() {
        say!("{notice}");
    }
}

/// Closes the node, with no time limit unless the command is interrupted.
pub fn close_node(node: &Arc<Node>, tick: impl FnMut()) -> Result<fanwire::Outcome, Failure> {
    end_node(node, Node::close_within, tick)
}

/// As [`close_node`], with a choice of [`Node::close_within`] or [`Node::abort_within`].
pub fn end_node(
    node: &Arc<Node>,
    end_within: fn(&Node, Duration) -> fanwire::Outcome,
    tick: impl FnMut(),
) -> Result<fanwire::Outcome, Failure> {
    if !interrupt::requested() {
        let closing = node.clone();
        let unbounded = move || end_within(&closing, Duration::MAX);
        if let Some(closed) = interrupt::supervise(unbounded, tick)? {
            return Ok(closed);
        }
    }
    Ok(end_within(node, QUICK_CLOSE_TIMEOUT))
}

pub fn report_incomplete_close(closed: &fanwire::Outcome, heard: &[NodeInfo]) {
    if closed.left_behind > 0 {
        let times = counted(closed.left_behind, "time");
        say!(
            "a subscriber was left behind ({times}) and may have lost messages; see --pace and --max-stall"
        );
    }
    if closed.discarded > 0 {
        say!(
            "the close was cut short or memory ran out, which left {} unsent",
            counted(closed.discarded, "message")
        );
    }
    for id in &closed.unconfirmed {
        let known = heard.iter().find(|peer| peer.id == *id);
        let who = known.map(|peer| format!(" ({} at {})", peer.name, peer.address));
        let remedy = if interrupt::requested() { "" } else { "; --linger sets how long to wait" };
        say!("subscriber {id}{} did not confirm every message{remedy}", who.unwrap_or_default());
    }
}
