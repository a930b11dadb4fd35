//! The name of the node that a notice is about. A notice is raised without it, as only discovery
//! knows names.

use super::Notice;
use crate::base::ids::NodeId;

/// A pattern for each notice that has a node's id and name.
macro_rules! about {
    ($node:ident, $name:ident) => {
        Notice::LeftBehind { subscriber: $node, name: $name, .. }
            | Notice::Crybaby { subscriber: $node, name: $name, .. }
            | Notice::Laggard { subscriber: $node, name: $name, .. }
            | Notice::LargePacketsLost { subscriber: $node, name: $name, .. }
            | Notice::MulticastUnheard { subscriber: $node, name: $name, .. }
            | Notice::Rejoining { publisher: $node, name: $name, .. }
            | Notice::HistoryCutShort { publisher: $node, name: $name, .. }
            | Notice::MulticastLost { publisher: $node, name: $name, .. }
            | Notice::MulticastBack { publisher: $node, name: $name, .. }
            | Notice::Unreachable { publisher: $node, name: $name, .. }
            | Notice::NoConnection { publisher: $node, name: $name, .. }
            | Notice::PacketsShrunk { node: $node, name: $name, .. }
            | Notice::PathDown { node: $node, name: $name, .. }
            | Notice::PathBack { node: $node, name: $name, .. }
            | Notice::NoTransport { node: $node, name: $name, .. }
            | Notice::NoSharedMemory { node: $node, name: $name, .. }
            | Notice::OutOfMemory { node: $node, name: $name, .. }
    };
}

impl Notice {
    pub(crate) fn fill_in_name<'a>(&mut self, name_of: impl FnOnce(NodeId) -> Option<&'a str>) {
        if let about!(node, name) = self {
            name_of(*node).unwrap_or_default().clone_into(name);
        }
    }

    /// The node's id, and its name if that is known. Another node chose the name, so its control
    /// characters are escaped.
    pub(super) fn named_node(&self) -> String {
        let escape =
            |c: char| if c.is_control() { c.escape_default().collect() } else { c.to_string() };
        match self {
            about!(node, name) if name.is_empty() => node.to_string(),
            about!(node, name) => {
                format!("{node} ({})", String::from_iter(name.chars().map(escape)))
            }
            _ => String::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nodes_name_follows_its_id_and_stays_text() {
        let mut notice = Notice::Rejoining { publisher: 1.into(), name: String::new() };
        assert!(notice.to_string().starts_with("publisher 0000000000000001 went on"));
        notice.fill_in_name(|_| Some("a\u{1b}[2J\n"));
        assert!(notice.to_string().starts_with(r"publisher 0000000000000001 (a\u{1b}[2J\n) went"));
    }
}
