//! MoldUDP64 sessions, Fanwire lanes and multicast groups, for a person.

use std::cmp::Reverse;

use fanwire_capture::{Activity, Asker, Group, LaneReport, MoldSession, Repairs, Times};

use super::phrases::{gap_list, period, some_of, those_present};
use crate::common::text::{Page, bit_rate, bytes, grouped, nanoseconds, quantity, rate};

/// How many topics, askers and silences a line names.
const NAMED: usize = 5;

pub fn session(page: &mut Page, mold: &MoldSession) {
    let name = &mold.session;
    let Some((source, group)) = mold.source.zip(mold.group) else {
        page.heading(format_args!(
            "MoldUDP64 session \"{name}\", of which only repairs were captured"
        ));
        return repairs(page, &mold.repair, "message");
    };
    let when = period(mold.activity.start_ns, mold.activity.duration_ns);
    page.heading(format_args!("MoldUDP64 session \"{name}\", {source} to {group}, {when}"));
    let numbers = mold.first_seq.zip(mold.last_seq);
    let numbers =
        numbers.map_or(String::new(), |(first, last)| format!(", of numbers {first} to {last}"));
    let (count, size) = (grouped(mold.messages), bytes(mold.payload_bytes as f64));
    page.wrapped(
        "messages",
        format_args!("{count} ({size}) in {}{numbers}", quantity(mold.data_packets, "packet")),
    );
    let others = [
        (mold.heartbeats, "heartbeat"),
        (mold.end_of_session, "end-of-session packet"),
        (mold.late_packets, "late packet"),
        (mold.duplicate_messages, "duplicate message"),
        (mold.malformed, "malformed packet"),
    ];
    if let Some(others) = those_present(&others) {
        page.wrapped("also", others);
    }
    if let Some(twin) = mold.twin {
        page.wrapped("twin", format_args!("{twin} carries the same packets, and fills gaps too"));
    }
    let which = format!(": {}", gap_list(&mold.first_gaps, mold.gaps));
    gaps(page, mold.gaps, &(quantity(mold.missing, "message") + &which), &mold.repair, "message");
    repairs(page, &mold.repair, "message");
    if mold.missing > 0 && mold.repair_messages > mold.missing.saturating_mul(2) {
        let (sent, missing) = (quantity(mold.repair_messages, "message"), grouped(mold.missing));
        page.wrapped("resent", format_args!("{sent} in all replies, for {missing} missing here"));
    }
    silences(page, &mold.activity, "");
}

pub fn lane(page: &mut Page, lane: &LaneReport) {
    let kind = if lane.is_control { "control lane" } else { "lane" };
    let name = lane.name.as_ref().map_or(String::new(), |name| format!(" ({name})"));
    let when = period(lane.activity.start_ns, lane.activity.duration_ns);
    page.heading(format_args!("Fanwire {kind} {} of {}{name}, {when}", lane.lane, lane.publisher));
    if let Some(source) = lane.source {
        let to = lane.group.map_or("by unicast".into(), |group| format!("to {group}"));
        page.wrapped("path", format_args!("{source} {to}, in domain {}", lane.domain));
    }
    let uncounted = match (lane.cut_short, lane.encrypted) {
        (0, 0) => String::new(),
        (cut, 0) => format!(", apart from those in {} that a snap length cut", grouped(cut)),
        (_, encrypted) => {
            format!(", apart from those in {} that are encrypted", grouped(encrypted))
        }
    };
    let packets = quantity(lane.data_packets, "packet");
    page.wrapped("messages", format_args!("{} in {packets}{uncounted}", grouped(lane.messages)));
    if !lane.topics.is_empty() {
        let mut topics: Vec<_> = lane.topics.iter().collect();
        topics.sort_by_key(|topic| Reverse(topic.messages));
        let named = topics.iter().take(NAMED).map(|topic| &topic.name);
        page.wrapped("topics", some_of(named, topics.len() as u64));
    }
    if lane.aborted {
        page.wrapped("end", "aborted: the publisher stopped before its input was done");
    }
    let others = [
        (lane.heartbeats, "heartbeat"),
        (lane.statuses, "status report"),
        (lane.copies, "further first sending"),
        (lane.refusals, "refusal"),
    ];
    if let Some(others) = those_present(&others) {
        page.wrapped("also", others);
    }
    gaps(page, lane.gaps, &quantity(lane.missing, "packet"), &lane.repair, "packet");
    repairs(page, &lane.repair, "packet");
    silences(page, &lane.activity, "; a lane with nothing to send is silent");
}

pub fn group(page: &mut Page, group: &Group) {
    let senders = some_of(group.senders.iter().take(NAMED), group.senders.len() as u64);
    let when = period(group.start_ns, group.duration_ns);
    page.heading(format_args!("Multicast {senders} to {}, {when}", group.group));
    let size = bytes(group.payload_bytes as f64);
    page.wrapped("datagrams", format_args!("{} ({size} of payload)", grouped(group.datagrams)));
    if let Some((datagrams, bits)) = group.datagrams_per_second.zip(group.payload_bits_per_second) {
        page.wrapped(
            "rate",
            format_args!("{} datagrams a second, {}", rate(datagrams), bit_rate(bits)),
        );
    }
    let burst = group.worst_burst;
    let text = format!(
        "{} in one millisecond, at {}; up to {}, which is {}",
        quantity(burst.datagrams, "datagram"),
        nanoseconds(burst.start_ns),
        bytes(burst.payload_bytes as f64),
        bit_rate(burst.payload_bytes as f64 * 8000.0),
    );
    page.wrapped("worst burst", text);
}

fn gaps(page: &mut Page, gaps: u64, missing: &str, repair: &Repairs, unit: &str) {
    match (gaps, repair.requests) {
        (0, 0) => page.wrapped("gaps", "none"),
        (0, _) => page.wrapped(
            "gaps",
            "none, so what was asked for was lost after this point, or sent before the asker \
             joined. If this was captured on the host that asked, look at its socket buffers and \
             firewall.",
        ),
        _ => {
            page.wrapped("gaps", format_args!("{}, missing {missing}", grouped(gaps)));
            let lost = repair.unrepaired;
            page.wrapped(
                "never repaired",
                if lost == 0 { "none".into() } else { quantity(lost, unit) },
            );
        }
    }
}

fn repairs(page: &mut Page, repair: &Repairs, unit: &str) {
    if repair.requests + repair.repairs == 0 {
        return;
    }
    let (packets, requests) =
        (quantity(repair.repairs, "packet"), quantity(repair.requests, "request"));
    page.wrapped("repairs", format_args!("{packets}, for {requests}"));
    for (label, times) in
        [("gap to repair", repair.repair_time), ("ask to repair", repair.answer_time)]
    {
        if let Some(Times { p50_ns, p99_ns, max_ns, .. }) = times {
            let [median, p99, max] = [p50_ns, p99_ns, max_ns].map(nanoseconds);
            page.wrapped(label, format_args!("median {median}, p99 {p99}, longest {max}"));
        }
    }
    let mut label = "asked by";
    for Asker { address, name, requests, asked_for } in repair.askers.iter().take(NAMED) {
        let name = name.as_ref().map_or(String::new(), |name| format!(" ({name})"));
        let (requests, wanted) = (quantity(*requests, "request"), quantity(*asked_for, unit));
        page.wrapped(
            std::mem::take(&mut label),
            format_args!("{address}{name}: {requests} for {wanted}"),
        );
    }
    if repair.askers.len() > NAMED {
        page.wrapped(
            "",
            format_args!("and {} more, which --json lists", repair.askers.len() - NAMED),
        );
    }
}

fn silences(page: &mut Page, activity: &Activity, remark: &str) {
    if activity.silences == 0 {
        let longest = nanoseconds(activity.longest_silence_ns);
        return page.wrapped("silences", format_args!("none; the longest pause was {longest}"));
    }
    let mut longest = activity.longest_silences.clone();
    longest.sort_by_key(|silence| Reverse(silence.duration_ns));
    let named = longest.iter().take(NAMED).map(|silence| {
        format!("{} at {}", nanoseconds(silence.duration_ns), nanoseconds(silence.start_ns))
    });
    page.wrapped("silences", some_of(named, activity.silences) + remark);
}
