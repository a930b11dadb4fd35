//! What the pipeline needs of the node that it surrounds.

use crate::base::ids::NodeId;
use crate::base::time::Time;
use crate::delivery::Sink;
use crate::transport::{LineProgress, NodeContext, PacketSource, PathLimits};
use crate::wire::{Header, Packet};

/// A packet that has passed every stage.
pub(crate) struct ReceivedPacket<'a> {
    pub from: PacketSource,
    pub header: Header,
    pub packet: &'a Packet<'a>,
    /// The length of the plain packet, in bytes.
    pub size: usize,
    /// False for encrypted data that may be a replay, and so does not show that its sender lives.
    pub proves_liveness: bool,
}

/// The inner end of the pipeline, which sends and receives plain packets on one network.
pub(crate) trait PacketEndpoint {
    fn context(&mut self) -> &mut NodeContext;

    /// Takes a packet of this node's domain.
    fn on_packet(&mut self, now: Time, received: ReceivedPacket<'_>, sink: &mut dyn Sink);

    /// Takes a packet of another domain.
    fn on_other_domain(&mut self, now: Time, received: ReceivedPacket<'_>);

    fn on_line_progress(&mut self, now: Time, progress: LineProgress);

    /// A key handshake is under way, so a peer needs one more round trip before it can join.
    fn on_key_handshake(&mut self, now: Time);

    /// Has the lanes build their new packets to fit these limits.
    fn resize_packets(&mut self, limits: &dyn PathLimits);

    /// Whether this node subscribes to another, and so must keep that node's subkeys.
    fn is_subscribed_to(&self, node: NodeId) -> bool;

    /// A stage has something to send, so the next duty cycle must not be skipped.
    fn mark_dirty(&mut self);

    /// A stage has a timer that ends at `deadline`.
    fn run_by(&mut self, now: Time, deadline: Time);
}
