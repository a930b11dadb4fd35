//! Analyses MoldUDP64 sessions, which it finds by the shape of their packets. It takes datagrams
//! from [`crate::net`], and counts with [`crate::flow`].

mod detect;
mod feed;

use std::net::SocketAddr;

use fanwire_mold::Session;
use fanwire_mold::wire::END_OF_SESSION;
use foldhash::HashMap;

use crate::Options;
use crate::flow::stream::{CapturedStream, StreamKey};
use crate::net::Datagram;
use detect::{Candidate, Shape};
use feed::FeedTracker;
pub use feed::MoldSession;

/// Other protocols can look plausible with a new name in every packet. After this many feeds, the
/// unconfirmed feeds are forgotten.
const MAX_UNCERTAIN: usize = 1024;

/// The first packet of a datagram, and the feed that it was counted for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Counted {
    pub len: usize,
    pub group: Option<SocketAddr>,
}

#[derive(Debug, Default)]
pub(crate) struct Sessions {
    /// The feeds of each session name. Exchanges use one name on many groups, each with sequence
    /// numbers of its own.
    feeds: HashMap<Session, Vec<FeedTracker>>,
    made_since_purge: usize,
}

impl Sessions {
    #[inline]
    pub fn add(&mut self, datagram: &Datagram<'_>, options: &Options) -> Option<Counted> {
        let packet = Candidate::read(datagram)?;
        let feeds = match self.feeds.get_mut(&packet.header.session) {
            Some(feeds) => feeds,
            None if packet.is_plausible() => self.begin(packet.header.session),
            None => return None,
        };
        let datagram = { *datagram }.split_off(packet.len);
        let group = route(feeds, &datagram, &packet, options)?.group;
        Some(Counted { len: packet.len, group })
    }

    #[cold]
    fn begin(&mut self, session: Session) -> &mut Vec<FeedTracker> {
        self.made_since_purge += 1;
        if self.made_since_purge > MAX_UNCERTAIN.max(self.feeds.len() / 2) {
            self.made_since_purge = 0;
            self.feeds.retain(|_, feeds| feeds.iter().any(|feed| feed.is_certain));
        }
        self.feeds.entry(session).or_insert_with(|| Vec::with_capacity(1))
    }

    pub fn finish(self, origin: u64) -> Vec<MoldSession> {
        let mut sessions = Vec::new();
        for (name, mut feeds) in self.feeds {
            feeds.retain(|feed| feed.is_certain);
            let twin_of = |feed: &FeedTracker| {
                feeds.iter().find(|other| feed.twin.is_some() && other.group == feed.twin)
            };
            let unrepaired: Vec<_> =
                feeds.iter().map(|feed| feed.unrepaired(twin_of(feed))).collect();
            let finished = feeds.into_iter().zip(unrepaired);
            sessions.extend(finished.map(|(feed, lacking)| feed.finish(name, lacking, origin)));
        }
        sessions.sort_by_key(|session| (session.activity.start_ns, session.name, session.group));
        sessions
    }
}

/// Gives a packet to its feed. Only its direction tells a reply from the feed's own packet, and
/// a request for 65,535 messages from an end of session.
#[inline]
fn route<'f>(
    feeds: &'f mut Vec<FeedTracker>,
    datagram: &Datagram<'_>,
    packet: &Candidate,
    options: &Options,
) -> Option<&'f FeedTracker> {
    let (header, to) = (packet.header, datagram.destination);
    let own = feeds.iter().position(|feed| feed.group == Some(to));
    if packet.shape == Shape::Malformed {
        feeds[own?].malformed += 1;
        return None;
    }
    let is_unicast = !datagram.is_multicast();
    let is_request = match (packet.shape, header.count) {
        (Shape::Bare, END_OF_SESSION) => {
            is_unicast && own.is_none() && feeds.iter().any(|feed| feed.has_passed(header.seq))
        }
        (shape, count) => shape == Shape::Bare && count > 0,
    };
    let is_reply = || match own.map(|own| &feeds[own]) {
        Some(feed) => feed.log.has_asker(to) && feed.has_passed(header.seq),
        None => feeds.iter().any(|feed| feed.is_multicast() || feed.log.has_asker(to)),
    };

    if is_request || (is_unicast && packet.shape != Shape::Bare && is_reply()) {
        if feeds.is_empty() {
            feeds.push(FeedTracker::new(None, options));
        }
        let feed = feeds.iter_mut().min_by_key(|feed| feed.match_rank(header.seq))?;
        match is_request {
            true => feed.request(datagram, header),
            false => feed.reply(datagram.time, header),
        }
        return Some(feed);
    }
    let own = own.unwrap_or_else(|| open(feeds, to, options));
    feeds[own].downstream(datagram, packet);
    if feeds.len() > 1 && feeds[own].twin.is_none() && !packet.is_signal() {
        find_twin(feeds, own, datagram);
    }
    Some(&feeds[own])
}

/// Adds a feed to `group`, and returns its index. The feed takes over any repairs that were
/// captured before it.
fn open(feeds: &mut Vec<FeedTracker>, group: SocketAddr, options: &Options) -> usize {
    let is_early = |feed: &FeedTracker| {
        feed.group.is_none() || (group.ip().is_multicast() && feed.may_be_replies())
    };
    if let Some(early) = feeds.iter().position(is_early) {
        feeds[early].move_to(group, options);
        return early;
    }
    feeds.push(FeedTracker::new(Some(group), options));
    feeds.len() - 1
}

fn find_twin(feeds: &mut [FeedTracker], own: usize, datagram: &Datagram<'_>) {
    let print = feeds[own].fingerprint(datagram);
    let is_twin = |other: &usize| *other != own && feeds[*other].has_fingerprint(print);
    if let Some(other) = (0..feeds.len()).find(is_twin) {
        feeds[own].twin = feeds[other].group;
        feeds[other].twin = feeds[other].twin.or(feeds[own].group);
    }
}

/// One stream for each session, with twins merged.
pub(crate) fn mold_streams(sessions: &[MoldSession]) -> Vec<CapturedStream> {
    let mut streams: Vec<CapturedStream> = Vec::new();
    for session in sessions {
        let numbers = session.extent.clone();
        let own_groups = session.group.into_iter().chain(session.mistaken_for);
        let twin = streams.iter_mut().find_map(|stream| match &mut stream.origin {
            StreamKey::Mold { session: name, groups } if *name == session.name => {
                groups.contains(&session.twin?).then_some((groups, &mut stream.numbers))
            }
            _ => None,
        });
        if let Some((groups, both)) = twin {
            groups.extend(own_groups);
            *both = both.start.min(numbers.start)..both.end.max(numbers.end);
            continue;
        }
        streams.push(CapturedStream {
            name: session.session.clone(),
            place: session.group.map_or("replies".into(), |group| group.to_string()),
            numbers,
            aborted: false,
            origin: StreamKey::Mold { session: session.name, groups: own_groups.collect() },
        });
    }
    streams
}
