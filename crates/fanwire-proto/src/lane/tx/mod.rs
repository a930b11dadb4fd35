//! The sending end of a lane. It uses `base`, `wire`, `telemetry` and `transport`.
//!
//! | Lane | Carries | To | Built on |
//! |---|---|---|---|
//! | [`ControlLane`] | Control frames and direct messages | One subscriber | [`SocketLane`] |
//! | [`NetworkLane`] | Topics | A group, and receivers outside it | [`SocketLane`] |
//! | `RingLane` | Topics | Readers on this host | [`LaneCore`] |
//!
//! A [`DataLane`] is either of the last two. History builds its replay lanes on [`SocketLane`] too.
//!
//! A message passes through the parts of a lane in this order. The packer copies it into a packet,
//! and the retransmit buffer numbers and keeps that packet. The pacer releases the packet once the
//! receivers' credit and the rate limit allow, and the fan-out sends it. The repair queue sends it
//! again on a NAK, and heartbeats follow it until every receiver has acknowledged it.
//!
//! A receiver is *binding* if it may hold the publisher back, which a passive one may not. A
//! binding receiver that stops is *set aside*, and the lane keeps its backlog.

mod black_hole;
mod control_lane;
mod data_lane;
mod factory;
mod fanout;
mod flow_control;
mod heartbeat;
mod lane_core;
mod multicast_probe;
mod nak_queue;
mod network_lane;
mod pacer;
mod packer;
mod receiver;
mod receivers;
mod record_writer;
mod repair_queue;
mod retransmit_buffer;
mod ring_lane;
mod route;
mod set_aside;
mod shm_writer;
mod socket_lane;
mod traffic;

pub(crate) use control_lane::ControlLane;
pub(crate) use data_lane::{DataLane, LaneKind};
pub(crate) use factory::LaneFactory;
pub(crate) use lane_core::{LaneCore, LaneTerms};
pub(crate) use network_lane::NetworkLane;
pub use pacer::Backlog;
pub(crate) use receiver::{Departure, ReceiverState};
pub(crate) use record_writer::{RecordWriter, footprint};
pub(crate) use repair_queue::NakOutcome;
pub use ring_lane::LeaseRefusal;
pub(crate) use route::{DeliveryMode, ReceiverRoute};
pub(crate) use socket_lane::SocketLane;
pub(crate) use traffic::{LaneRole, SendOutcome, Volume};
