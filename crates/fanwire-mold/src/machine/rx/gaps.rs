//! The missing messages: which to request next, and when to give up.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::ops::Range;
use std::time::{Duration, Instant};

use super::reorder::Admission;
use super::server_selector::ServerSelector;
use super::store_search::StoreSearch;

/// The requests that may be unanswered at once.
const MAX_OUTSTANDING: usize = 32;

/// After this many tries, the oldest gap has probably left the server's store. A second window
/// then works back from the newest gap, to save what the store still has.
const STUCK_TRIES: u32 = 4;

/// How long a gap on one feed waits for the other feed before it is requested.
const OTHER_FEED_WAIT: Duration = Duration::from_millis(5);

/// Beyond this many gaps, a new gap that touches the last is merged into it and takes on its age.
const MAX_GAPS: usize = 4096;

#[derive(Clone, Copy, Debug)]
struct Gap {
    end: u64,
    detected: Instant,
}

/// A gap that has been requested, with no reply yet.
#[derive(Clone, Copy, Debug)]
struct Outstanding {
    gap: Gap,
    tries: u32,
    first_sent: Instant,
    sent: Instant,
    timeout: Duration,
    /// The sum of the timeouts that have run out. A pause of the receiver adds nothing to the sum.
    waited: Duration,
}

/// What may be requested at one moment.
#[derive(Clone, Copy, Debug)]
pub(super) struct RequestLimits {
    pub admission: Admission,
    /// Every feed has gone past the numbers below this.
    pub passed_by_all_feeds: u64,
    /// A request asks for at most this many messages, so that a long gap is fetched in parallel.
    pub max_count: u64,
}

/// Each missing message is in one of the two maps, which are keyed by the start of the gap.
#[derive(Debug)]
pub(super) struct Gaps {
    unrequested: BTreeMap<u64, Gap>,
    outstanding: BTreeMap<u64, Outstanding>,
    servers: ServerSelector,
    search: StoreSearch,
    /// Where the latest request that was answered began.
    last_answered: Option<u64>,
    /// The search's next request, which is sent after the retry that prompted it.
    probe: Option<(SocketAddr, u64)>,
    max_delay: Option<Duration>,
    request_timeout: Duration,
}

impl Gaps {
    /// A gap is given up when it is `max_delay` old, or has been requested in vain for
    /// `request_timeout`.
    pub fn new(
        servers: ServerSelector,
        max_delay: Option<Duration>,
        request_timeout: Duration,
    ) -> Self {
        let (unrequested, outstanding, search, last_answered, probe) = Default::default();
        Self {
            unrequested,
            outstanding,
            servers,
            search,
            last_answered,
            probe,
            max_delay,
            request_timeout,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.unrequested.is_empty() && self.outstanding.is_empty()
    }

    /// Adds a gap above all others.
    pub fn add(&mut self, now: Instant, seqs: Range<u64>) {
        let is_crowded = self.unrequested.len() >= MAX_GAPS;
        match self.unrequested.values_mut().next_back() {
            Some(last) if is_crowded && last.end == seqs.start => last.end = seqs.end,
            _ => drop(self.unrequested.insert(seqs.start, Gap { end: seqs.end, detected: now })),
        }
    }

    /// Notes a reply that starts at `seq`. Whatever it leaves of the gap is requested anew.
    pub fn on_reply(&mut self, now: Instant, from: SocketAddr, seq: u64) {
        if let Some(outstanding) = self.outstanding.remove(&seq) {
            self.servers.on_reply(
                from,
                outstanding.tries,
                now.saturating_duration_since(outstanding.sent),
            );
            self.unrequested.insert(seq, outstanding.gap);
            self.last_answered = Some(seq);
            // Later requests may only be queued behind this one, at a server with a rate limit.
            let later = self
                .outstanding
                .values_mut()
                .filter(|other| other.first_sent >= outstanding.first_sent);
            later.for_each(|other| other.waited = Duration::ZERO);
        }
    }

    /// Removes and returns the lowest missing part of `seqs`.
    pub fn fill(&mut self, seqs: &Range<u64>) -> Option<Range<u64>> {
        let unrequested = first_overlap(&self.unrequested, seqs, |gap| *gap);
        let outstanding = first_overlap(&self.outstanding, seqs, |outstanding| outstanding.gap);
        let (start, gap) =
            unrequested.into_iter().chain(outstanding).min_by_key(|&(start, _)| start)?;
        let part = start.max(seqs.start)..gap.end.min(seqs.end);

        self.unrequested.remove(&start);
        // The request, if there is one, stays with the first piece that is left.
        let mut request = self.outstanding.remove(&start);
        for rest in [start..part.start, part.end..gap.end].into_iter().filter(|r| !r.is_empty()) {
            let gap = Gap { end: rest.end, ..gap };
            match request.take() {
                Some(outstanding) => {
                    self.outstanding.insert(rest.start, Outstanding { gap, ..outstanding });
                }
                None => drop(self.unrequested.insert(rest.start, gap)),
            }
        }
        Some(part)
    }

    /// The sequence number below which requests have proved useless, if any.
    ///
    /// A store drops its oldest first, so all that lies below a refused request is gone too. That
    /// is not assumed while the oldest gap is being answered.
    pub fn refused_below(&self) -> Option<u64> {
        let is_refused = |outstanding: &&Outstanding| outstanding.waited >= self.request_timeout;
        let oldest = self.outstanding.get(&self.oldest()?.0)?;
        let newest_refused = self.outstanding.values().rfind(is_refused)?;
        (is_refused(&oldest) || oldest.tries > STUCK_TRIES).then_some(newest_refused.gap.end)
    }

    /// Removes the oldest gap if it lies below `floor` or is older than `max_delay`, and returns
    /// its end.
    pub fn give_up(&mut self, now: Instant, floor: u64) -> Option<u64> {
        let (start, gap) = self.oldest()?;
        let is_late = self.max_delay.is_some_and(|max_delay| gap.detected + max_delay <= now);
        (start < floor || is_late).then(|| {
            self.outstanding.remove(&start);
            self.unrequested.remove(&start);
            gap.end
        })
    }

    /// The next request that is due: a retry, or else a new one.
    pub fn poll_request(
        &mut self,
        now: Instant,
        limits: RequestLimits,
    ) -> Option<(SocketAddr, Range<u64>)> {
        if let Some((server, seq)) = self.probe.take() {
            return Some((server, seq..seq + 1));
        }
        let retry = self.retries(limits.admission).find(|&(_, due)| due <= now);
        let (start, gap, tries, first_sent, waited) = if let Some((start, _)) = retry {
            let outstanding = self.outstanding.get(&start)?;
            (
                start,
                outstanding.gap,
                outstanding.tries,
                outstanding.first_sent,
                outstanding.waited + outstanding.timeout,
            )
        } else {
            let (seqs, _) = self.next_new_request(limits).filter(|&(_, due)| due <= now)?;
            (seqs.start, self.take_unrequested(&seqs)?, 0, now, Duration::ZERO)
        };
        let (server, timeout) = self.servers.choose(tries)?;
        if tries > STUCK_TRIES
            && waited >= self.request_timeout / 3
            && self.may_hold_start_of_store(start)
        {
            self.probe = self.search.next_probe(start..gap.end).map(|seq| (server, seq));
        }
        let tries = tries.saturating_add(1);
        self.outstanding
            .insert(start, Outstanding { gap, tries, first_sent, sent: now, timeout, waited });
        Some((server, start..gap.end))
    }

    pub fn deadline(&self, limits: RequestLimits) -> Option<Instant> {
        let (_, oldest) = self.oldest()?;
        (self.retries(limits.admission).map(|(_, due)| due))
            .chain(self.next_new_request(limits).map(|(_, due)| due))
            .chain(self.max_delay.map(|max_delay| oldest.detected + max_delay))
            .chain(self.refused_below().map(|_| oldest.detected))
            .min()
    }

    /// Whether the server's store may begin inside the request at `start`, which is so only for the
    /// newest stuck request. If an older request has been answered, the server is merely slow, and
    /// probes would make it slower.
    fn may_hold_start_of_store(&self, start: u64) -> bool {
        self.last_answered.is_none_or(|answered| answered > start)
            && self.outstanding.range(start + 1..).all(|(_, newer)| newer.tries <= STUCK_TRIES)
    }

    fn oldest(&self) -> Option<(u64, Gap)> {
        let unrequested = self.unrequested.first_key_value().map(|(&start, &gap)| (start, gap));
        let outstanding = self
            .outstanding
            .first_key_value()
            .map(|(&start, outstanding)| (start, outstanding.gap));
        unrequested.into_iter().chain(outstanding).min_by_key(|&(start, _)| start)
    }

    /// The requests whose replies there is room for, and when each is to be repeated.
    fn retries(&self, admission: Admission) -> impl Iterator<Item = (u64, Instant)> {
        let oldest = self.oldest().map(|(start, _)| start);
        (self.outstanding.iter())
            .filter(move |&(&start, _)| admission >= admission_needed(Some(start) == oldest))
            .map(|(&start, outstanding)| (start, outstanding.sent + outstanding.timeout))
    }

    /// What the next new request would ask for, and when.
    fn next_new_request(
        &self,
        RequestLimits { admission, passed_by_all_feeds, max_count }: RequestLimits,
    ) -> Option<(Range<u64>, Instant)> {
        let (&first, gap) =
            self.unrequested.first_key_value().filter(|_| !self.servers.is_empty())?;
        let older = self.outstanding.first_key_value().filter(|&(&start, _)| start < first);
        let (seqs, gap) = match older {
            _ if admission < admission_needed(older.is_none()) => return None,
            Some((_, oldest)) if self.outstanding.len() >= MAX_OUTSTANDING => {
                let may_work_back =
                    oldest.tries > STUCK_TRIES && self.outstanding.len() < 2 * MAX_OUTSTANDING;
                let (&start, gap) = self.unrequested.last_key_value().filter(|_| may_work_back)?;
                (start.max(gap.end.saturating_sub(max_count))..gap.end, gap)
            }
            _ => (first..gap.end.min(first.saturating_add(max_count)), gap),
        };
        let due = if seqs.end <= passed_by_all_feeds {
            gap.detected
        } else {
            gap.detected + OTHER_FEED_WAIT
        };
        Some((seqs, due))
    }

    /// Takes a piece out of one unrequested gap.
    fn take_unrequested(&mut self, seqs: &Range<u64>) -> Option<Gap> {
        let (_, gap) = first_overlap(&self.unrequested, seqs, |gap| *gap)?;
        self.fill(seqs).map(|piece| Gap { end: piece.end, ..gap })
    }
}

fn admission_needed(is_oldest: bool) -> Admission {
    if is_oldest { Admission::NextInOrder } else { Admission::Replies }
}

fn first_overlap<T>(
    gaps: &BTreeMap<u64, T>,
    seqs: &Range<u64>,
    gap_of: impl Fn(&T) -> Gap,
) -> Option<(u64, Gap)> {
    let before = gaps.range(..seqs.start).next_back();
    let mut near = before.into_iter().chain(gaps.range(seqs.clone()));
    near.find_map(|(&start, entry)| {
        Some((start, gap_of(entry))).filter(|(_, g)| g.end > seqs.start)
    })
}
