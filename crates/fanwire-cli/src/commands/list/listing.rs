//! What `fanwire ls` has learnt about a domain.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use fanwire::{Error, Node, NodeInfo, RegionInfo, TopicInfo, View, Views};

use crate::common::io::say;
use crate::common::{Failure, interrupt};

/// How many topics are watched at a time, which is well within a node's limit.
const TOPICS_AT_ONCE: usize = 4096;

/// How long to wait for one topic's first view.
const VIEW_TIMEOUT: Duration = Duration::from_secs(5);

pub struct DomainListing<'a> {
    pub domain: u32,
    pub nodes: Vec<&'a NodeInfo>,
    /// These nodes show their beacons and nothing more.
    pub in_other_domains: Vec<&'a NodeInfo>,
    /// Each topic's current view.
    pub views: Vec<(String, View)>,
    has_agreed_views: bool,
}

impl<'a> DomainListing<'a> {
    /// Fetches the views of the topics of the nodes that were `heard`. `None` if the command is
    /// interrupted.
    pub fn gather(
        node: &Node,
        domain: u32,
        heard: &'a [NodeInfo],
    ) -> Result<Option<Self>, Failure> {
        let (nodes, in_other_domains): (Vec<_>, _) =
            heard.iter().partition(|peer| peer.domain == domain);
        let Some(views) = current_views(node, &nodes)? else { return Ok(None) };
        Ok(Some(Self {
            domain,
            nodes,
            in_other_domains,
            views,
            has_agreed_views: node.uses_etcd(),
        }))
    }

    /// The topics in order of name, each with its publisher.
    pub fn topics(&self) -> Vec<(&NodeInfo, &TopicInfo)> {
        let mut topics: Vec<_> = (self.nodes.iter())
            .flat_map(|node| node.topics.iter().map(move |topic| (*node, topic)))
            .collect();
        topics.sort_by_key(|(_, topic)| &topic.name);
        topics
    }

    /// The regions, each with its publisher.
    pub fn regions(&self) -> impl Iterator<Item = (&NodeInfo, &RegionInfo)> {
        self.nodes.iter().flat_map(|node| node.regions.iter().map(move |region| (*node, region)))
    }

    /// The view's number. `None` without etcd, where each node numbers its own views and this
    /// command's would all be 1.
    pub fn number_of(&self, view: &View) -> Option<u64> {
        self.has_agreed_views.then_some(view.number)
    }
}

/// The view of each topic that one of `nodes` publishes, or names in a pattern with no wildcard.
/// The topics of requests and live objects have no views.
fn current_views(node: &Node, nodes: &[&NodeInfo]) -> Result<Option<Vec<(String, View)>>, Failure> {
    let published = nodes.iter().flat_map(|node| &node.topics).map(|topic| &topic.name);
    let wanted = nodes.iter().flat_map(|node| &node.patterns).filter(|p| !p.contains('*'));
    let named = published.chain(wanted).filter(|topic| fanwire::check_topic(topic).is_ok());
    let topics = Vec::from_iter(named.collect::<BTreeSet<_>>());
    let mut views = Vec::new();
    for topics in topics.chunks(TOPICS_AT_ONCE) {
        let watches: Result<Vec<_>, _> = topics.iter().map(|topic| node.watch(topic)).collect();
        for mut watch in watches? {
            match first_view(&mut watch) {
                Ok(view) => views.push((watch.topic().into(), view)),
                Err(Error::TimedOut) if interrupt::requested() => return Ok(None),
                Err(Error::TimedOut) => {
                    say!("not every view could be had in time; try again");
                    return Ok(Some(views));
                }
                Err(error) => return Err(error.into()),
            }
        }
    }
    Ok(Some(views))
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
