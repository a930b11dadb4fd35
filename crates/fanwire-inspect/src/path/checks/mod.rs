//! Makes checks of what the path test measured.

mod endpoints;

use std::io;
use std::net::SocketAddrV4;
use std::time::{Duration, SystemTime};

use humantime::format_rfc3339_seconds;

use super::loss_bursts;
use super::loss_bursts::LossTracker;
use super::{LEGS, Leg, Via};
use crate::check::Fix;
use crate::check::{Measurements, Rule, percentage};
use crate::{Check, Setup, Status};
pub(super) use endpoints::Endpoint;

/// The percentage of loss at which repair costs more than the stream is worth.
const SEVERE_LOSS_PERCENT: f64 = 20.0;

const WHY_UNICAST: &str = "Nodes subscribe, give credit and ask for repairs by unicast, so it must \
                           pass both ways.";
const WHY_MULTICAST: &str = "Beacons and data travel by multicast. It takes its own way through \
                             switches and firewalls, so a ping says nothing about it.";

const CONTACT: Rule = Rule {
    id: "contact",
    why: "Nothing else can be measured until a request arrives and its reply comes back, \
          by unicast or by multicast.",
};
const ROUND_TRIP: Rule = Rule {
    id: "round-trip",
    why: "A repair takes at least one round trip. This one includes waking both programs.",
};
const PATH_MTU: Rule = Rule {
    id: "path-mtu",
    why: "Over UDP, nodes shrink their packets to fit such a path, down to 576 B. If it drops large \
          packets in silence, TCP stalls on it and MoldUDP64 loses messages.",
};
const SNOOPING: Rule = Rule {
    id: "igmp-snooping",
    why: "A snooping switch forgets a join unless a querier keeps asking for it, commonly after \
          260 s. Multicast then stops, while unicast goes on.",
};

#[derive(Debug)]
pub(super) struct PathMeasurements {
    pub host: SocketAddrV4,
    pub group: SocketAddrV4,
    pub began: SystemTime,
    pub this_end: Endpoint,
    pub far_end: Endpoint,
    pub send_errors: [Option<io::Error>; 2],
    pub losses: LossTracker,
    /// The round trips, in ascending order.
    pub round_trips: Vec<Duration>,
    /// The largest packet that passed towards the listener, and back.
    pub largest: [Option<u16>; 2],
}

/// The checks for a listener that never answered.
pub(super) fn silence(
    host: SocketAddrV4,
    waited: Duration,
    this_end: &Endpoint,
    send_errors: &[Option<io::Error>; 2],
    requests: u64,
) -> Vec<Check> {
    let mut measured = format!("{host} did not answer in {waited:.1?}, by unicast or by multicast");
    if let Some(error) = &send_errors[0] {
        measured += &format!("; this host refused to send to it: {error}");
    }
    let fix = Fix::new()
        .comment(format_args!("Start this on {}, and see what it says:", host.ip()))
        .run(format_args!("fanwire doctor --listen --port {}", host.port()))
        .comment(format_args!(
            "If it runs already, let UDP port {} through its firewall.",
            host.port()
        ));
    let mut checks = vec![CONTACT.fail(false, measured, fix)];
    checks.extend(this_end.misrouted(None, true));
    checks.extend(this_end.filtered(None, requests));
    checks
}

impl PathMeasurements {
    pub fn evaluate(&self, setup: &Setup) -> Vec<Check> {
        let (this_end, far_end, host) = (&self.this_end, &self.far_end, self.host);
        let [out, back] = [true, false].map(|is_out| {
            let lost = |via| self.losses.of(via, is_out).lost;
            lost(Via::Unicast).max(lost(Via::Multicast))
        });
        let is_dead = |leg: &Leg| self.losses.legs[leg.index()].arrived == 0;
        let interface = endpoints::interface(this_end, far_end, host, LEGS.iter().any(is_dead));
        let filter = endpoints::filter([(this_end, None, back), (far_end, Some(host), out)]);
        let cause = [&filter, &interface].into_iter().find(|c| c.status == Status::Fail);
        let cause = cause.map(|check| check.id);

        let mut checks = vec![self.contact(), interface];
        checks.extend([
            endpoints::domain(this_end, far_end, host),
            endpoints::groups(this_end, far_end, host),
            filter,
        ]);
        checks.extend(
            [Via::Unicast, Via::Multicast]
                .into_iter()
                .flat_map(|via| [true, false].map(|is_out| self.leg(Leg { via, is_out }, cause))),
        );
        checks.extend([self.path_mtu(), self.round_trip(setup), self.snooping()]);
        checks
    }

    fn contact(&self) -> Check {
        let (host, stats) = (self.host, &self.losses.legs[loss_bursts::CONTACT]);
        if stats.lost == 0 {
            return CONTACT.ok(true, format_args!("{host} answers"));
        }
        let (lost, all) = (stats.lost, stats.lost + stats.arrived);
        let fix = Fix::new()
            .comment(
                "See whether the listener was stopped, or a link went down at the logged times:",
            )
            .run("journalctl -k | grep -i link");
        let is_outage = self.losses.all().iter().any(|s| s.leg.is_none() && s.is_outage);
        let measured = format_args!("nothing at all came back for {lost} of {all} rounds");
        CONTACT.fault(is_outage, !is_outage, measured, fix)
    }

    fn leg(&self, leg: Leg, cause: Option<&str>) -> Check {
        let why = if leg.via == Via::Unicast { WHY_UNICAST } else { WHY_MULTICAST };
        let (rule, stats) = (Rule { id: leg.id(), why }, &self.losses.legs[leg.index()]);
        let (lost, sent, what) = (stats.lost, stats.lost + stats.arrived, leg.describe(self.host));
        let share = percentage(lost, sent);
        let check = if sent == 0 {
            rule.unknown(format_args!("{what} was not measured"))
        } else if lost == 0 {
            rule.ok(share, format_args!("{what}: all {sent} arrived"))
        } else if lost < sent {
            let fix = Fix::new()
                .comment("Look for drops on both hosts, and else at the switch's counters:")
                .run("fanwire doctor");
            let measured = format_args!("{what}: {lost} of {sent} were lost ({share}%)");
            rule.fault(share >= SEVERE_LOSS_PERCENT, share, measured, fix)
        } else {
            let mut measured = format!("{what} is blocked: none of {sent} arrived");
            if let Some(error) = self.send_errors[leg.via as usize].as_ref().filter(|_| leg.is_out)
            {
                measured += &format!("; this host refused to send: {error}");
            }
            let fix = match cause {
                Some(id) => Fix::new().comment(format_args!("Apply the fix of the check `{id}`.")),
                None => self.unblock(leg),
            };
            rule.fail(share, measured, fix)
        };
        check.with(Measurements::Leg { sent, lost })
    }

    fn unblock(&self, leg: Leg) -> Fix {
        let far_end = self.host.ip().to_string();
        let (sender, from, to) = match leg.is_out {
            true => (&self.this_end.profile, "this host", far_end.as_str()),
            false => (&self.far_end.profile, far_end.as_str(), "this host"),
        };
        if leg.via == Via::Multicast && sender.is_neighbour == 0 && sender.ttl < 2 {
            let advice = format_args!("A router lies between, and the TTL is 1. On {from}:");
            return Fix::new().comment(advice).setting("ttl", 16);
        }
        let fix = Fix::new().comment(format_args!("On {to}, see whether the packets reach it:"));
        if leg.via == Via::Unicast {
            return (fix.run(format_args!("tcpdump -ni any udp port {}", self.host.port())))
                .comment(
                    "Let that port through the firewalls, and the one that nodes have as --port.",
                );
        }
        let network = match sender.is_neighbour {
            0 => "If not, the routers between must forward multicast (PIM).",
            _ => "If not, the sender's firewall, a switch or a cloud's network drops multicast.",
        };
        (fix.run(format_args!("tcpdump -ni any dst {}", self.group.ip())))
            .comment("If they do, its firewall drops them. With firewalld, or else with ufw:")
            .run(
                "firewall-cmd --permanent --add-protocol=igmp --add-rich-rule='rule family=ipv4 \
                 destination address=224.0.0.0/4 accept' && firewall-cmd --reload \
                 || ufw allow in proto udp to 224.0.0.0/4",
            )
            .comment(network)
            .comment("To do without it, give every node --transport unicast and --peer HOST:PORT.")
    }

    fn path_mtu(&self) -> Check {
        let [Some(out), Some(back)] = self.largest else {
            return PATH_MTU.unknown("it takes unicast that passes well both ways");
        };
        let (ours, theirs) = (self.this_end.profile.packet, self.far_end.profile.packet);
        let least = out.min(back);
        let measured = format!("the largest packet that passes has {out} B out and {back} B back");
        let check = if out < ours || back < theirs {
            // A link often passes four bytes more than its MTU, meant for a VLAN's tag.
            let safe = least / 8 * 8;
            let fix = match safe {
                576.. => Fix::new()
                    .comment("Raise the MTU of the narrow link, or give senders:")
                    .setting("mtu", safe),
                _ => Fix::new().comment("Fanwire needs 576 B: raise the MTU of the narrow link."),
            };
            let sent = if out < ours { ours } else { theirs };
            PATH_MTU.fail(least, format_args!("{measured}, but nodes send {sent} B"), fix)
        } else {
            PATH_MTU.ok(least, measured)
        };
        check.with(Measurements::PathMtu { out, back })
    }

    fn round_trip(&self, setup: &Setup) -> Check {
        let Some(&most) = self.round_trips.last() else {
            return ROUND_TRIP.unknown("no reply came by unicast");
        };
        let (least, median) = (self.round_trips[0], self.round_trips[self.round_trips.len() / 2]);
        let nanos = |time: Duration| time.as_nanos() as u64;
        let measured = format!("median {median:.1?}, from {least:.1?} to {most:.1?}");
        let check = match setup.max_delay.filter(|budget| median > *budget) {
            None => ROUND_TRIP.ok(nanos(median), measured),
            Some(budget) => ROUND_TRIP.warn(
                nanos(median),
                format_args!("{measured}; no repair can arrive within a max-delay of {budget:?}"),
                Fix::new().setting("max-delay", format_args!("{}us", 3 * median.as_micros() + 1)),
            ),
        };
        check.with(Measurements::RoundTrip {
            min_ns: nanos(least),
            p50_ns: nanos(median),
            max_ns: nanos(most),
        })
    }

    fn snooping(&self) -> Check {
        const FORGETS_AFTER: Duration = Duration::from_secs(300);
        let mut outages = self.losses.all();
        outages.retain(|burst| burst.looks_like_snooping());
        let Some(first) = outages.first() else {
            let watched = self.began.elapsed().unwrap_or_default();
            let has_passed = [true, false]
                .iter()
                .all(|is_out| self.losses.of(Via::Multicast, *is_out).arrived > 0);
            return match (has_passed, watched >= FORGETS_AFTER) {
                (true, true) => SNOOPING.ok(0, format_args!("multicast lasted {watched:.0?}")),
                (true, false) => SNOOPING.unknown("it takes a watch of five minutes (--watch)"),
                (false, _) => SNOOPING.unknown("it takes multicast that passes at first"),
            };
        };
        let what = first.leg.map(|leg| leg.describe(self.host)).unwrap_or_default();
        let after = first.began.duration_since(self.began).unwrap_or_default();
        let measured = format!(
            "{what} stopped at {}, {after:.0?} after the start, for {:.1?}, while unicast passed; \
             such outages: {}",
            format_rfc3339_seconds(first.began),
            first.length(),
            outages.len(),
        );
        let fix = Fix::new()
            .comment(
                "Have one switch or router on the VLAN send IGMP queries, or turn snooping off.",
            )
            .comment("On Cisco: `ip igmp snooping querier`. On the host of a Linux bridge:")
            .link("querier", "ip link set", "BRIDGE", "type bridge mcast_querier 1")
            .comment("If there is a querier, see that the receiver's firewall lets IGMP in.");
        SNOOPING.fail(outages.len(), measured, fix)
    }
}
