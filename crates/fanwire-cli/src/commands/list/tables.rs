//! The tables of `fanwire ls`.

use fanwire::NodeId;

use super::listing::DomainListing;
use crate::common::text::{Column, list_some, plain_table};

/// The most nodes that a cell of a table names.
const NAMED_NODES: usize = 3;

/// The tables that have any rows, with a blank line between them.
pub fn describe(listing: &DomainListing<'_>) -> String {
    let nodes = listing.nodes.iter().map(|node| {
        vec![node.id.to_string(), node.name.clone(), node.pid.to_string(), node.address.to_string()]
    });
    let topics = listing.topics().into_iter().map(|(node, topic)| {
        let group = topic.group.map_or("-".into(), |group| group.to_string());
        let published = topic.published.to_string();
        let subscribers = first_nodes(&topic.subscribers, topic.subscriber_count.into());
        vec![topic.name.clone(), node.id.to_string(), published, group, subscribers]
    });
    let patterns = listing.nodes.iter().flat_map(|node| {
        node.patterns.iter().map(|pattern| vec![pattern.clone(), node.id.to_string()])
    });
    let views = listing.views.iter().map(|(topic, view)| {
        let number = listing.number_of(view).map_or("-".into(), |number| number.to_string());
        let [publishers, subscribers] = [&view.publishers, &view.subscribers]
            .map(|nodes| first_nodes(nodes, nodes.len() as u64));
        vec![topic.clone(), number, publishers, subscribers]
    });
    let regions = listing.regions().map(|(node, region)| {
        let otherwise = if region.shared_memory { "shared memory" } else { "-" };
        let group = region.group.map_or(otherwise.into(), |group| group.to_string());
        let members = first_nodes(&region.members, region.members.len() as u64);
        vec![region.lane.to_string(), node.id.to_string(), group, members]
    });
    let others = listing.in_other_domains.iter().map(|node| {
        let (domain, id) = (node.domain.to_string(), node.id.to_string());
        vec![domain, id, node.name.clone(), node.address.to_string()]
    });
    let tables = [
        of_rows(&["NODE", "NAME", "PID", "ADDRESS"], nodes.collect()),
        of_rows(&["TOPIC", "PUBLISHER", "MESSAGES", "GROUP", "SUBSCRIBERS"], topics.collect()),
        of_rows(&["PATTERN", "SUBSCRIBER"], patterns.collect()),
        of_rows(&["VIEW OF", "NUMBER", "PUBLISHERS", "SUBSCRIBERS"], views.collect()),
        of_rows(&["REGION", "PUBLISHER", "GROUP", "MEMBERS"], regions.collect()),
        of_rows(&["OTHER DOMAIN", "NODE", "NAME", "ADDRESS"], others.collect()),
    ];
    tables.into_iter().flatten().collect::<Vec<_>>().join("\n")
}

/// The ids of `nodes`, which may be only the first of `total`.
pub fn list_nodes(nodes: &[NodeId], total: u64) -> String {
    if total == 0 { "none".into() } else { list_some(nodes, total, " ") }
}

fn first_nodes(nodes: &[NodeId], total: u64) -> String {
    list_nodes(&nodes[..nodes.len().min(NAMED_NODES)], total)
}

/// `None` if there are no rows.
fn of_rows(headings: &[&'static str], rows: Vec<Vec<String>>) -> Option<String> {
    let column = |(index, heading): (usize, &&'static str)| {
        Column::words(heading, rows.iter().map(|row| row[index].clone()))
    };
    (!rows.is_empty()).then(|| plain_table(headings.iter().enumerate().map(column).collect()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_aligns_its_columns_and_shows_names_as_plain_text() {
        let rows = [["\x1b[2J", "1"], ["é", "2"]].map(|row| row.map(String::from).into());
        let expected = "NAME       N\n\\u001b[2J  1\né          2\n";
        assert_eq!(of_rows(&["NAME", "N"], rows.into()).unwrap(), expected);
    }
}
