//! A subscription's events, as the output takes them.

use fanwire::Event;

use crate::common::io::events::{EventKind, Record};
pub use crate::common::io::events::{Format, Output};

impl<'a> From<&'a Event<'_>> for Record<'a> {
    #[inline]
    fn from(event: &'a Event<'_>) -> Self {
        let (source, kind): (&dyn std::fmt::Display, _) = match event {
            Event::Start(start) => (&start.source, EventKind::Start { seq: start.seq }),
            Event::Message(message) => {
                (&message.source, EventKind::Message { seq: message.seq, data: message.data })
            }
            Event::Loss(loss) => {
                (&loss.source, EventKind::Loss { first: loss.first, last: loss.last })
            }
            Event::End(end) => (&end.source, EventKind::End { reason: &end.reason }),
            _ => (&"", EventKind::Other),
        };
        Record { topic: event.topic(), source, kind }
    }
}
