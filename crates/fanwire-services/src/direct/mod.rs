//! Direct messages, which go to one node on its control lane (wire format, "Direct messages").
//!
//! The node carries them in fragments, in order and reliably. This folder queues whole messages
//! until the node can take them, and puts arriving fragments together again. It uses `base` and
//! `wire`.
//!
//! A sync response may hold a whole snapshot. So that it delays no reply, any other message may
//! be sent, whole, between two of its fragments.

mod reassembly;
mod send_queue;

pub(crate) use self::reassembly::{DirectReassembler, Reassembled};
pub(crate) use self::send_queue::{DirectSendQueue, TrafficClass};
