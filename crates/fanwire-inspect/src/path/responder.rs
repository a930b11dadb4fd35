//! What the listener answers, apart from its sockets.
//!
//! Anyone can forge a request's source. So the replies to a request are together no larger than the
//! request, unless it carries a cookie that was sent to that source alone. Multicast goes only to
//! the listener's own group, and a reply is never answered.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddrV4;
use std::time::{Duration, Instant};

use super::wire::{Profile, Reply, Request, kind};
use super::{Via, is_one_host};

/// The most probes that are remembered. A new probe pushes out the probe that was silent longest.
const MAX_SESSIONS: usize = 64;

/// The most requests that are answered in a second. A probe makes a hundred.
const MAX_REQUESTS: u32 = 4000;

/// The most requests in a second for which the host's profile is read afresh.
const MAX_PROFILE_READS: u32 = 100;

/// What the responder asks of its host.
pub(super) trait Host {
    fn is_listening_at(&self, address: SocketAddrV4) -> bool;

    /// The index of the interface to multicast through for this probe, and that interface's
    /// profile.
    fn profile(&self, probe: SocketAddrV4) -> (usize, Profile);
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct ProbeReplies {
    /// The reply to the source of the request.
    pub unicast: Vec<u8>,
    /// The reply to the group, with the index of the interface to send it through.
    pub multicast: Option<(usize, Vec<u8>)>,
    /// Whether the probe has just proved its address.
    pub is_new: bool,
}

#[derive(Debug)]
struct ProbeSession {
    id: u64,
    interface: usize,
    profile: Profile,
    newest: u64,
    seen: [u64; 2],
    is_validated: bool,
}

impl ProbeSession {
    /// Records a request, and returns whether it is the first of its round.
    fn record(&mut self, round: u64, via: Via) -> bool {
        let shift = |bits: u64, by: u64| if by < 64 { bits << by } else { 0 };
        let ahead = round.saturating_sub(self.newest);
        self.seen = self.seen.map(|bits| shift(bits, ahead));
        self.newest += ahead;
        let bit = shift(1, self.newest - round);
        let is_first = bit & !(self.seen[0] | self.seen[1]) != 0;
        self.seen[via as usize] |= bit;
        is_first
    }
}

#[derive(Debug, Default)]
pub(super) struct ProbeResponder {
    secret: RandomState,
    /// The probes' sessions, the most recently heard first.
    sessions: VecDeque<ProbeSession>,
    second_began: Option<Instant>,
    requests: u32,
    profile_reads: u32,
}

impl ProbeResponder {
    pub fn answer(
        &mut self,
        now: Instant,
        host: &impl Host,
        (from, via): (SocketAddrV4, Via),
        datagram: &[u8],
    ) -> Option<ProbeReplies> {
        let request = Request::decode(datagram).filter(|_| is_one_host(from))?;
        if self.second_began.is_none_or(|began| now - began >= Duration::from_secs(1)) {
            (self.second_began, self.requests, self.profile_reads) = (Some(now), 0, 0);
        }
        self.requests = Some(self.requests + 1).filter(|count| *count <= MAX_REQUESTS)?;
        let cookie = self.secret.hash_one((from, request.session));
        let is_validated = request.cookie == cookie;
        let session = self.session(host, &request, (from, via))?;

        let to_both = match request.kind {
            kind::HELLO => true,
            kind::PING if session.record(request.number, via) => true,
            kind::SIZE if via == Via::Unicast => false,
            _ => return None,
        };
        let mut reply = Reply::to(&request, session.profile);
        (reply.newest, reply.seen) = (session.newest, session.seen);
        let multicast = to_both.then(|| (session.interface, reply.encode(0)));
        reply.cookie = cookie;
        let may_grow = is_validated && !to_both && request.reply_size <= session.profile.ceiling;
        let unicast = reply.encode(if may_grow { request.reply_size } else { 0 });
        let is_new = is_validated && !std::mem::replace(&mut session.is_validated, true);
        Some(ProbeReplies { unicast, multicast, is_new })
    }

    fn session(
        &mut self,
        host: &impl Host,
        request: &Request,
        (from, via): (SocketAddrV4, Via),
    ) -> Option<&mut ProbeSession> {
        let id = request.session;
        let known = self.sessions.iter().position(|session| session.id == id);
        if known.is_none() && via == Via::Multicast && !host.is_listening_at(request.target.into())
        {
            return None;
        }
        // Reading the host's profile takes far longer than a reply, so it has a limit of its own.
        let reads_profile = known.is_none() || request.kind == kind::HELLO;
        if reads_profile {
            self.profile_reads =
                Some(self.profile_reads + 1).filter(|n| *n <= MAX_PROFILE_READS)?;
        }
        let mut session =
            known.and_then(|index| self.sessions.remove(index)).unwrap_or(ProbeSession {
                id,
                interface: 0,
                profile: Profile::default(),
                newest: 0,
                seen: [0; 2],
                is_validated: false,
            });
        // A multicast may come from another of the probe's addresses than its unicast does.
        if reads_profile && (known.is_none() || via == Via::Unicast) {
            (session.interface, session.profile) = host.profile(from);
        }
        self.sessions.truncate(MAX_SESSIONS - 1);
        self.sessions.push_front(session);
        self.sessions.front_mut()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    struct Listening;

    const HERE: SocketAddrV4 = SocketAddrV4::new(std::net::Ipv4Addr::new(192, 0, 2, 1), 7642);
    const PROBE: SocketAddrV4 = SocketAddrV4::new(std::net::Ipv4Addr::new(192, 0, 2, 2), 4000);
    const VICTIM: SocketAddrV4 = SocketAddrV4::new(std::net::Ipv4Addr::new(192, 0, 2, 3), 4000);

    impl Host for Listening {
        fn is_listening_at(&self, address: SocketAddrV4) -> bool {
            address == HERE
        }

        fn profile(&self, _: SocketAddrV4) -> (usize, Profile) {
            (0, Profile { ceiling: 9000, ..Profile::default() })
        }
    }

    fn ask(
        responder: &mut ProbeResponder,
        from: SocketAddrV4,
        via: Via,
        bytes: &[u8],
    ) -> Option<ProbeReplies> {
        responder.answer(Instant::now(), &Listening, (from, via), bytes)
    }

    #[test]
    fn a_large_reply_goes_only_to_the_address_that_got_the_cookie() {
        let responder = &mut ProbeResponder::default();
        let hello = Request::new(kind::HELLO, 7, HERE).encode(0);
        let answer = ask(responder, PROBE, Via::Unicast, &hello).unwrap();
        assert_eq!(Reply::decode(&answer.multicast.unwrap().1).unwrap().cookie, 0);

        let mut request = Request::new(kind::SIZE, 7, HERE);
        request.cookie = Reply::decode(&answer.unicast).unwrap().cookie;
        request.reply_size = 9000;
        let request = request.encode(0);
        let mut sent_to =
            |from| ask(responder, from, Via::Unicast, &request).unwrap().unicast.len();
        assert_eq!(sent_to(PROBE), 9000 - 28);
        assert!(sent_to(VICTIM) < request.len());
    }

    #[test]
    fn replies_short_requests_and_requests_for_others_get_nothing() {
        let responder = &mut ProbeResponder::default();
        let hello = Request::new(kind::HELLO, 7, HERE);
        let reply = Reply::to(&hello, Profile::default()).encode(1500);
        let for_another = Request::new(kind::HELLO, 8, VICTIM).encode(0);
        assert_eq!(ask(responder, PROBE, Via::Unicast, &reply), None);
        assert_eq!(ask(responder, PROBE, Via::Unicast, &hello.encode(0)[..100]), None);
        assert_eq!(ask(responder, PROBE, Via::Multicast, &for_another), None);
        let from_a_group = "239.1.1.1:9".parse().unwrap();
        assert_eq!(ask(responder, from_a_group, Via::Unicast, &hello.encode(0)), None);
    }

    #[test]
    fn a_flood_is_answered_and_remembered_within_bounds() {
        let (mut responder, now) = (ProbeResponder::default(), Instant::now());
        let mut answered = |session: fn(u64) -> u64, now| {
            let requests =
                (0..10_000).map(|n| Request::new(kind::SIZE, session(n), HERE).encode(0));
            let from = (VICTIM, Via::Unicast);
            requests.filter_map(|bytes| responder.answer(now, &Listening, from, &bytes)).count()
        };
        assert_eq!(answered(|_| 1, now), MAX_REQUESTS as usize);
        assert_eq!(answered(|n| n + 2, now + Duration::from_secs(1)), MAX_PROFILE_READS as usize);
        assert_eq!(responder.sessions.len(), MAX_SESSIONS);
    }

    proptest! {
        #[test]
        fn without_a_cookie_no_more_is_sent_than_was_received(
            requests in prop::collection::vec(
                (0u8..5, 0u64..3, any::<[u64; 2]>(), any::<u16>(), any::<bool>()),
                1..50,
            ),
        ) {
            let responder = &mut ProbeResponder::default();
            for (kind, session, [cookie, number], reply_size, is_unicast) in requests {
                let mut request = Request::new(kind, session, HERE);
                (request.cookie, request.number) = (cookie, number);
                request.reply_size = reply_size;
                let bytes = request.encode(0);
                let via = if is_unicast { Via::Unicast } else { Via::Multicast };
                let answer = ask(responder, VICTIM, via, &bytes).unwrap_or_default();
                let multicast = answer.multicast.map_or(0, |(_, bytes)| bytes.len());
                prop_assert!(answer.unicast.len() + multicast <= bytes.len());
            }
        }
    }
}
