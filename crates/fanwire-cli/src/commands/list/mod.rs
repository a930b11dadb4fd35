//! `fanwire ls`: list nodes, topics, subscriptions, views and regions.

mod views;

use std::time::Duration;

use fanwire::units::parse_duration;
use fanwire::{NodeId, NodeInfo, RegionInfo, TopicInfo};
use serde_json::{Value, json};

use self::views::CurrentViews;
use crate::common::interrupt;
use crate::common::io::stderr::{plain, say};
use crate::common::io::stdio;
use crate::common::node::args::ObserverArgs;
use crate::common::node::hints;
use crate::common::outcome::{Failure, Outcome};

/// The most nodes that a cell of a table names.
const NAMED_NODES: usize = 3;

/// How long a command waits for a seed's first answer.
pub const SEED_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// How long to listen for answers
    #[arg(long, value_name = "TIME", default_value = "300ms", value_parser = parse_duration)]
    listen: Duration,
    /// Print each view of this topic as it comes, until interrupted
    #[arg(long, value_name = "TOPIC", conflicts_with = "listen")]
    watch: Option<String>,
    /// Write one JSON object, or with --watch one for each view
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    node: ObserverArgs,
}

pub fn run(args: Args) -> Result<Outcome, Failure> {
    let settings = args.node.settings()?;
    let domain = hints::domain_of(&settings)?;
    args.watch.as_deref().map(fanwire::check_topic).transpose()?;
    interrupt::install()?;

    args.node.with_node(settings, |node| {
        if let Some(topic) = &args.watch {
            return views::watch(node, topic, args.json);
        }
        let (lister, listen) = (node.clone(), args.listen);
        let look = move || (lister.wait_for_discovery(SEED_TIMEOUT), lister.survey(listen));
        let Some((discovery, heard)) = interrupt::supervise(look, || {})? else {
            return Ok(interrupted());
        };
        let mut heard = heard?;
        heard.sort_by_key(|peer| (peer.domain, peer.address, peer.id));
        heard.iter_mut().for_each(|peer| peer.patterns.sort());
        let (nodes, in_other_domains): (Vec<_>, _) =
            heard.iter().partition(|peer| peer.domain == domain);
        let Some(views) = CurrentViews::of(node, &nodes)? else { return Ok(interrupted()) };
        let listing = Listing { nodes, in_other_domains, views };

        let text = if args.json { listing.json(domain) } else { listing.tables() };
        stdio::print(&text)?;
        discovery?;
        if listing.nodes.is_empty() {
            say!("no nodes were found ({})", hints::why_alone(node, domain, &heard));
        }
        let mut outcome = Outcome::Done;
        for peer in listing.nodes.iter().filter(|peer| !peer.complete) {
            say!("node {} did not send all its topics and patterns; try again", peer.id);
            outcome = Outcome::Lost;
        }
        Ok(outcome)
    })
}

fn interrupted() -> Outcome {
    say!("interrupted before the list was complete");
    Outcome::Lost
}

struct Listing<'a> {
    nodes: Vec<&'a NodeInfo>,
    /// Nodes of other domains, which show their beacons and nothing more.
    in_other_domains: Vec<&'a NodeInfo>,
    views: CurrentViews,
}

impl Listing<'_> {
    fn topics(&self) -> Vec<(&NodeInfo, &TopicInfo)> {
        let mut topics: Vec<_> = (self.nodes.iter())
            .flat_map(|node| node.topics.iter().map(move |topic| (*node, topic)))
            .collect();
        topics.sort_by_key(|(_, topic)| &topic.name);
        topics
    }

    fn regions(&self) -> impl Iterator<Item = (&NodeInfo, &RegionInfo)> {
        self.nodes.iter().flat_map(|node| node.regions.iter().map(move |region| (*node, region)))
    }

    fn json(&self, domain: u32) -> String {
        let nodes = self.nodes.iter().map(|node| {
            let mut object = identity(node);
            object["patterns"] = json!(node.patterns);
            object["complete"] = json!(node.complete);
            object
        });
        let topics = self.topics().into_iter().map(|(node, topic)| {
            json!({
                "name": topic.name,
                "publisher": node.id.to_string(),
                "published": topic.published,
                "subscribers": ids(&topic.subscribers),
                "subscriber_count": topic.subscriber_count,
                "group": topic.group.map(|group| group.to_string()),
            })
        });
        let regions = self.regions().map(|(node, region)| {
            json!({
                "publisher": node.id.to_string(),
                "lane": region.lane,
                "group": region.group.map(|group| group.to_string()),
                "shared_memory": region.shared_memory,
                "members": ids(&region.members),
            })
        });
        let listing = json!({
            "domain": domain,
            "nodes": nodes.collect::<Value>(),
            "topics": topics.collect::<Value>(),
            "views": self.views.json(),
            "regions": regions.collect::<Value>(),
            "other_domains": self.in_other_domains.iter().copied().map(identity).collect::<Value>(),
        });
        format!("{}\n", plain(&listing.to_string()))
    }

    fn tables(&self) -> String {
        let nodes = self.nodes.iter().map(|node| {
            [node.id.to_string(), node.name.clone(), node.pid.to_string(), node.address.to_string()]
        });
        let topics = self.topics().into_iter().map(|(node, topic)| {
            let group = topic.group.map_or("-".into(), |group| group.to_string());
            let published = topic.published.to_string();
            let subscribers = some_of(&topic.subscribers, topic.subscriber_count as usize);
            [topic.name.clone(), node.id.to_string(), published, group, subscribers]
        });
        let patterns = self.nodes.iter().flat_map(|node| {
            node.patterns.iter().map(|pattern| [pattern.clone(), node.id.to_string()])
        });
        let regions = self.regions().map(|(node, region)| {
            let otherwise = if region.shared_memory { "shared memory" } else { "-" };
            let group = region.group.map_or(otherwise.into(), |group| group.to_string());
            let members = some_of(&region.members, region.members.len());
            [region.lane.to_string(), node.id.to_string(), group, members]
        });
        let in_other_domains = self.in_other_domains.iter().map(|node| {
            let (domain, id) = (node.domain.to_string(), node.id.to_string());
            [domain, id, node.name.clone(), node.address.to_string()]
        });
        let tables = [
            table(["NODE", "NAME", "PID", "ADDRESS"], nodes),
            table(["TOPIC", "PUBLISHER", "MESSAGES", "GROUP", "SUBSCRIBERS"], topics),
            table(["PATTERN", "SUBSCRIBER"], patterns),
            table(["VIEW OF", "NUMBER", "PUBLISHERS", "SUBSCRIBERS"], self.views.rows()),
            table(["REGION", "PUBLISHER", "GROUP", "MEMBERS"], regions),
            table(["OTHER DOMAIN", "NODE", "NAME", "ADDRESS"], in_other_domains),
        ];
        tables.into_iter().flatten().collect::<Vec<_>>().join("\n")
    }
}

pub fn identity(node: &NodeInfo) -> Value {
    json!({
        "id": node.id.to_string(),
        "name": node.name,
        "pid": node.pid,
        "address": node.address.to_string(),
        "domain": node.domain,
    })
}

fn ids(nodes: &[NodeId]) -> Value {
    nodes.iter().map(ToString::to_string).collect()
}

/// The first few of `count` nodes.
fn some_of(nodes: &[NodeId], count: usize) -> String {
    let named: Vec<_> = nodes.iter().take(NAMED_NODES).map(ToString::to_string).collect();
    match count.saturating_sub(named.len()) {
        0 if named.is_empty() => "none".into(),
        0 => named.join(" "),
        more => format!("{} and {more} more", named.join(" ")),
    }
}

/// Aligned columns of plain text, or `None` if there are no rows.
fn table<const N: usize>(
    headings: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Option<String> {
    let mut lines = vec![headings.map(String::from)];
    lines.extend(rows.map(|row| row.map(|cell| plain(&cell).into_owned())));
    let widths: [usize; N] = std::array::from_fn(|column| {
        lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0)
    });
    let align = |line: &[String; N]| {
        let cells: Vec<_> =
            line.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        format!("{}\n", cells.join("  ").trim_end())
    };
    (lines.len() > 1).then(|| lines.iter().map(align).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_aligns_its_columns_and_shows_names_as_plain_text() {
        let rows = [["\x1b[2J", "1"], ["é", "2"]].map(|row| row.map(String::from));
        let expected = "NAME       N\n\\u001b[2J  1\né          2\n";
        assert_eq!(table(["NAME", "N"], rows.into_iter()).unwrap(), expected);
    }
}
