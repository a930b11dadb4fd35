//! Tells when a node has so many packets that its thread should keep the sockets to itself.
//!
//! A socket in an epoll set costs every packet a callback, and a busy thread has no wake-up to save.

use std::time::Duration;

use fanwire_proto::Time;

const WINDOW: Duration = Duration::from_millis(10);

/// Packets a millisecond. The upper is more than any exchange between two sleeping threads has.
const STREAM_BEGINS: u128 = 120;
const STREAM_ENDS: u128 = 80;

#[derive(Debug, Default)]
pub(super) struct StreamDetector {
    window_start: Time,
    packets_before: u64,
    is_streaming: bool,
}

impl StreamDetector {
    /// `packets` counts all that the node has sent and received.
    pub fn is_streaming(&mut self, now: Time, packets: u64) -> bool {
        let elapsed = now - self.window_start;
        if elapsed >= WINDOW {
            let least = if self.is_streaming { STREAM_ENDS } else { STREAM_BEGINS };
            self.is_streaming =
                u128::from(packets - self.packets_before) >= least * elapsed.as_millis();
            (self.window_start, self.packets_before) = (now, packets);
        }
        self.is_streaming
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_between_the_two_limits_changes_nothing() {
        let (mut detector, mut now, mut packets) = (StreamDetector::default(), Time::ZERO, 0);
        let verdicts = [100, 130, 100, 70, 100].map(|per_millisecond| {
            (now, packets) = (now + WINDOW, packets + 10 * per_millisecond);
            detector.is_streaming(now, packets)
        });
        assert_eq!(verdicts, [false, true, true, false, false]);
    }
}
