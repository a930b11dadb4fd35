//! A subscription's events, as the output takes them.

use fanwire::Event;

pub use crate::framing::output::{Format, Output};
use crate::framing::output::{Record, Step};

impl<'a> From<&'a Event<'_>> for Record<'a> {
    #[inline]
    fn from(event: &'a Event<'_>) -> Self {
        let (source, step): (&dyn std::fmt::Display, _) = match event {
            Event::Start(start) => (&start.source, Step::Start { seq: start.seq }),
            Event::Message(message) => {
                (&message.source, Step::Message { seq: message.seq, data: message.data })
            }
            Event::Loss(loss) => (&loss.source, Step::Loss { first: loss.first, last: loss.last }),
            Event::End(end) => (&end.source, Step::End { reason: &end.reason }),
            _ => (&"", Step::Other),
        };
        Record { topic: event.topic(), source, step }
    }
}
