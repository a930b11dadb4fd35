//! A set of moments in time.

use std::time::Duration;

use fanwire_proto::Time;

/// An interval that includes both of its ends, and may be a single instant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub start: Time,
    pub end: Time,
}

impl Span {
    pub fn at(instant: Time) -> Self {
        Self { start: instant, end: instant }
    }

    pub fn lasting(start: Time, length: Duration) -> Self {
        Self { start, end: start + length }
    }
}

/// Sorted spans, of which no two overlap.
#[derive(Clone, Debug, Default)]
pub(crate) struct Spans(Vec<Span>);

impl Spans {
    pub fn add(&mut self, span: Span) {
        if let Some(last) = self.0.last_mut().filter(|it| (it.start..=it.end).contains(&span.start))
        {
            return last.end = last.end.max(span.end);
        }
        let first = self.0.partition_point(|known| known.end < span.start);
        let after = self.0.partition_point(|known| known.start <= span.end);
        let merged = self.0[first..after].iter().fold(span, |all, known| Span {
            start: all.start.min(known.start),
            end: all.end.max(known.end),
        });
        self.0.splice(first..after, [merged]);
    }

    /// Removes every moment after `end`.
    pub fn truncate(&mut self, end: Time) {
        self.0.retain(|span| span.start <= end);
        self.0.last_mut().into_iter().for_each(|last| last.end = last.end.min(end));
    }

    /// The parts of the set that lie within `window`, in order.
    pub fn within(&self, window: Span) -> impl DoubleEndedIterator<Item = Span> {
        let first = self.0.partition_point(|known| known.end < window.start);
        let after = self.0.partition_point(|known| known.start <= window.end);
        self.0[first..after.max(first)].iter().map(move |span| Span {
            start: span.start.max(window.start),
            end: span.end.min(window.end),
        })
    }

    pub fn touches(&self, window: Span) -> bool {
        self.within(window).next().is_some()
    }

    pub fn time_within(&self, window: Span) -> Duration {
        self.within(window).map(|span| span.end - span.start).sum()
    }
}

impl FromIterator<Span> for Spans {
    fn from_iter<I: IntoIterator<Item = Span>>(spans: I) -> Self {
        let mut all = Self::default();
        spans.into_iter().for_each(|span| all.add(span));
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn span(start: u64, end: u64) -> Span {
        Span { start: Time::from_nanos(start), end: Time::from_nanos(end) }
    }

    #[test]
    fn spans_that_overlap_are_merged_and_counted_once() {
        let mut spans: Spans =
            [span(50, 60), span(10, 20), span(30, 40), span(15, 30), span(70, 70)]
                .into_iter()
                .collect();
        assert_eq!(spans.0, [span(10, 40), span(50, 60), span(70, 70)]);
        assert_eq!(spans.time_within(span(35, 55)), Duration::from_nanos(10));
        assert!(spans.touches(span(65, 70)) && !spans.touches(span(41, 49)));
        spans.truncate(Time::from_nanos(55));
        assert_eq!(spans.0, [span(10, 40), span(50, 55)]);
    }
}
