//! An application that reads its rings in place, as the runtime's subscribers do.

use fanwire_proto::wire::Frames;
use fanwire_proto::{
    Delivery, DirectProgress, Node, RingId, RingPosition, Sink, StreamName, SubscriptionId,
};

/// Takes the next frame of a ring for a subscription whose queue is empty. Returns whether it could.
pub(super) fn take_frame(
    node: &mut Node,
    (id, subscription): (RingId, SubscriptionId),
    sink: &mut dyn Sink,
) -> bool {
    let Some(mut ring) = node.direct_reads().ring(id, subscription) else { return false };
    let RingPosition { record, offset } = ring.position();
    let Some((number, bytes)) = ring.reader().peek().map(|(number, it)| (number, it.to_vec()))
    else {
        return false;
    };
    let mut frames = Frames(&bytes[offset.min(bytes.len())..]);
    let run = frames.next_run().filter(|_| number == record);
    let Some((run, topic)) = run.and_then(|run| Some((run, ring.expects(run.topic, run.seq)?)))
    else {
        ring.decline();
        return false;
    };
    let stream = StreamName { subscription, source: id.publisher, topic };
    assert!(sink.offer(stream, Delivery::Run(run)), "an empty queue takes anything");
    let end = bytes.len() - frames.0.len();
    let position = if frames.is_empty() {
        ring.reader().advance();
        RingPosition { record: record + 1, offset: 0 }
    } else {
        RingPosition { record, offset: end }
    };
    let (bytes, topic, messages) = (end - offset, run.topic, run.count.into());
    ring.pass(DirectProgress { position, bytes, topic, messages });
    true
}
