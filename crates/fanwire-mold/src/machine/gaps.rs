//! The missing messages: which to ask for next, and when to give up.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::ops::Range;
use std::time::{Duration, Instant};

use super::order::Room;
use super::search::Search;
use super::servers::Servers;

/// The requests that may be unanswered at once.
const WINDOW: usize = 32;

/// After this many tries, the oldest gap has probably left the server's store. A second window
/// then works back from the newest gap, to save what the store still has.
const STUCK: u32 = 4;

/// How long a gap on one feed waits for the other before it is asked for.
const OTHER_FEED: Duration = Duration::from_millis(5);

/// Beyond this many, gaps that touch are merged, at the cost of the later one's own age.
const MANY: usize = 4096;

#[derive(Clone, Copy, Debug)]
struct Gap {
    end: u64,
    noticed: Instant,
}

#[derive(Clone, Copy, Debug)]
struct Asked {
    gap: Gap,
    tries: u32,
    first_sent: Instant,
    sent: Instant,
    timeout: Duration,
    /// The sum of the timeouts that have run out. A pause of the receiver adds nothing to it.
    waited: Duration,
}

/// What limits the asking at one moment.
#[derive(Clone, Copy, Debug)]
pub(super) struct Outlook {
    pub room: Room,
    /// Every feed has gone past the numbers below this.
    pub passed: u64,
    /// A request asks for at most this many, so that a long gap is fetched in parallel.
    pub stripe: u64,
}

/// Each missing number is in one of the two maps, which are keyed by the start of the gap.
#[derive(Debug)]
pub(super) struct Gaps {
    unasked: BTreeMap<u64, Gap>,
    asked: BTreeMap<u64, Asked>,
    servers: Servers,
    search: Search,
    /// Where the latest request that was answered began.
    last_answered: Option<u64>,
    /// The search's request, which follows a retry.
    guess: Option<(SocketAddr, u64)>,
    budget: Option<Duration>,
    patience: Duration,
}

impl Gaps {
    /// A gap is given up when it is `budget` old, or has been asked for in vain for `patience`.
    pub fn new(servers: Servers, budget: Option<Duration>, patience: Duration) -> Self {
        let (unasked, asked, search, last_answered, guess) = Default::default();
        Self { unasked, asked, servers, search, last_answered, guess, budget, patience }
    }

    pub fn is_empty(&self) -> bool {
        self.unasked.is_empty() && self.asked.is_empty()
    }

    /// Adds a gap above all others.
    pub fn add(&mut self, now: Instant, seqs: Range<u64>) {
        let is_crowded = self.unasked.len() >= MANY;
        match self.unasked.values_mut().next_back() {
            Some(last) if is_crowded && last.end == seqs.start => last.end = seqs.end,
            _ => drop(self.unasked.insert(seqs.start, Gap { end: seqs.end, noticed: now })),
        }
    }

    /// Notes a reply that starts at `seq`. What it leaves of its request is asked for anew.
    pub fn answered(&mut self, now: Instant, from: SocketAddr, seq: u64) {
        if let Some(asked) = self.asked.remove(&seq) {
            self.servers.answered(from, asked.tries, now.saturating_duration_since(asked.sent));
            self.unasked.insert(seq, asked.gap);
            self.last_answered = Some(seq);
            // Later requests may only be queued behind this one, at a server with a rate limit.
            let later =
                self.asked.values_mut().filter(|other| other.first_sent >= asked.first_sent);
            later.for_each(|other| other.waited = Duration::ZERO);
        }
    }

    /// Removes and returns the lowest missing part of `seqs`.
    pub fn fill(&mut self, seqs: &Range<u64>) -> Option<Range<u64>> {
        let unasked = first_overlap(&self.unasked, seqs, |gap| *gap);
        let asked = first_overlap(&self.asked, seqs, |asked| asked.gap);
        let (start, gap) = unasked.into_iter().chain(asked).min_by_key(|&(start, _)| start)?;
        let part = start.max(seqs.start)..gap.end.min(seqs.end);

        self.unasked.remove(&start);
        // The request, if there is one, stays with the first piece that is left.
        let mut request = self.asked.remove(&start);
        for rest in [start..part.start, part.end..gap.end].into_iter().filter(|r| !r.is_empty()) {
            let gap = Gap { end: rest.end, ..gap };
            match request.take() {
                Some(asked) => drop(self.asked.insert(rest.start, Asked { gap, ..asked })),
                None => drop(self.unasked.insert(rest.start, gap)),
            }
        }
        Some(part)
    }

    /// The number below which asking has proved useless, if any.
    ///
    /// A store drops its oldest first, so all that lies below a refused request is gone too. That
    /// is not assumed while the oldest gap is being answered.
    pub fn refused_below(&self) -> Option<u64> {
        let is_refused = |asked: &&Asked| asked.waited >= self.patience;
        let oldest = self.asked.get(&self.oldest()?.0)?;
        let newest_refused = self.asked.values().rfind(is_refused)?;
        (is_refused(&oldest) || oldest.tries > STUCK).then_some(newest_refused.gap.end)
    }

    /// Removes the oldest gap if it lies below `floor` or is over the budget, and returns its end.
    pub fn give_up(&mut self, now: Instant, floor: u64) -> Option<u64> {
        let (start, gap) = self.oldest()?;
        let is_late = self.budget.is_some_and(|budget| gap.noticed + budget <= now);
        (start < floor || is_late).then(|| {
            self.asked.remove(&start);
            self.unasked.remove(&start);
            gap.end
        })
    }

    /// The next request that is due: a retry, or else a new one.
    pub fn ask(&mut self, now: Instant, outlook: Outlook) -> Option<(SocketAddr, Range<u64>)> {
        if let Some((server, seq)) = self.guess.take() {
            return Some((server, seq..seq + 1));
        }
        let retry = self.retries(outlook.room).find(|&(_, due)| due <= now);
        let (start, gap, tries, first_sent, waited) = if let Some((start, _)) = retry {
            let asked = self.asked.get(&start)?;
            (start, asked.gap, asked.tries, asked.first_sent, asked.waited + asked.timeout)
        } else {
            let (seqs, _) = self.next_new(outlook).filter(|&(_, due)| due <= now)?;
            (seqs.start, self.cut(&seqs)?, 0, now, Duration::ZERO)
        };
        let (server, timeout) = self.servers.choose(tries)?;
        if tries > STUCK && waited >= self.patience / 3 && self.may_hold_start_of_store(start) {
            self.guess = self.search.next_guess(start..gap.end).map(|seq| (server, seq));
        }
        let tries = tries.saturating_add(1);
        self.asked.insert(start, Asked { gap, tries, first_sent, sent: now, timeout, waited });
        Some((server, start..gap.end))
    }

    pub fn deadline(&self, outlook: Outlook) -> Option<Instant> {
        let (_, oldest) = self.oldest()?;
        (self.retries(outlook.room).map(|(_, due)| due))
            .chain(self.next_new(outlook).map(|(_, due)| due))
            .chain(self.budget.map(|budget| oldest.noticed + budget))
            .chain(self.refused_below().map(|_| oldest.noticed))
            .min()
    }

    /// Only the newest request that is stuck can. If an older one has been answered, the server is
    /// merely slow, and more requests would make it slower.
    fn may_hold_start_of_store(&self, start: u64) -> bool {
        self.last_answered.is_none_or(|answered| answered > start)
            && self.asked.range(start + 1..).all(|(_, newer)| newer.tries <= STUCK)
    }

    fn oldest(&self) -> Option<(u64, Gap)> {
        let unasked = self.unasked.first_key_value().map(|(&start, &gap)| (start, gap));
        let asked = self.asked.first_key_value().map(|(&start, asked)| (start, asked.gap));
        unasked.into_iter().chain(asked).min_by_key(|&(start, _)| start)
    }

    /// The requests whose replies there is room for, and when each is to be repeated.
    fn retries(&self, room: Room) -> impl Iterator<Item = (u64, Instant)> {
        let oldest = self.oldest().map(|(start, _)| start);
        (self.asked.iter())
            .filter(move |&(&start, _)| room >= room_needed(Some(start) == oldest))
            .map(|(&start, asked)| (start, asked.sent + asked.timeout))
    }

    /// What the next new request would ask for, and when.
    fn next_new(&self, Outlook { room, passed, stripe }: Outlook) -> Option<(Range<u64>, Instant)> {
        let (&first, gap) = self.unasked.first_key_value().filter(|_| !self.servers.is_empty())?;
        let older = self.asked.first_key_value().filter(|&(&start, _)| start < first);
        let (seqs, gap) = match older {
            _ if room < room_needed(older.is_none()) => return None,
            Some((_, oldest)) if self.asked.len() >= WINDOW => {
                let may_work_back = oldest.tries > STUCK && self.asked.len() < 2 * WINDOW;
                let (&start, gap) = self.unasked.last_key_value().filter(|_| may_work_back)?;
                (start.max(gap.end.saturating_sub(stripe))..gap.end, gap)
            }
            _ => (first..gap.end.min(first.saturating_add(stripe)), gap),
        };
        let due = if seqs.end <= passed { gap.noticed } else { gap.noticed + OTHER_FEED };
        Some((seqs, due))
    }

    /// Takes a piece out of one unasked gap.
    fn cut(&mut self, seqs: &Range<u64>) -> Option<Gap> {
        let (_, gap) = first_overlap(&self.unasked, seqs, |gap| *gap)?;
        self.fill(seqs).map(|piece| Gap { end: piece.end, ..gap })
    }
}

fn room_needed(is_oldest: bool) -> Room {
    if is_oldest { Room::NextInOrder } else { Room::Replies }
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
