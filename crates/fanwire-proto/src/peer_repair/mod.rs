//! Repair among peers, after QuickSilver Scalable Multicast (wire format, "Regions").
//!
//! The subscribers on one lane form a *region*, which the publisher lists in a *view*. Members take
//! turns to cache the lane's packets and answer each other's NAKs. Tokens go round a hierarchy of
//! rings and merge the members' progress, so the publisher gets one ack for the whole region.
//!
//! A subscribing node has one [`PeerRepair`], and a [`RegionMember`] for each lane whose view lists
//! the node. A publishing node has one [`AckRequests`]. This module may use `routing` and the
//! layers below it. It knows nothing of sessions, and reaches their lanes through [`RegionLanes`].

mod ack_aggregator;
mod ack_requests;
mod cache;
mod layout;
mod member;
mod nak_server;
mod region_lane;
mod subscriber;
mod token_forwarder;
mod token_rings;
mod tx_region;
mod view;

pub(crate) use ack_requests::AckRequests;
pub(crate) use member::RegionMember;
pub(crate) use region_lane::{RegionLane, RegionLanes};
pub(crate) use subscriber::PeerRepair;
pub(crate) use view::ViewAssembler;
