//! The tables of a sample, on a screen of some size or on a page of any.

use super::sample::Sample;
use super::sections;
use crate::common::text::{Line, Style, counted, wrap};

pub const TABS: [&str; 5] = ["all", "problems", "subscribers", "nodes", "topics"];

/// A screen with fewer rows has no room for blank lines, or for the line of keys.
const ROOMY: usize = 16;

/// Which of the [`TABS`] is shown, and from which row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    pub tab: usize,
    pub scroll: usize,
}

struct Section {
    heading: Option<Line>,
    rows: Vec<Line>,
}

/// The sections, in the order of the tabs.
fn sections(sample: &Sample, width: usize) -> [Section; 4] {
    let table = |mut rows: Vec<Line>| Section { heading: Some(rows.remove(0)), rows };
    [
        Section { heading: None, rows: sections::problems(sample, width) },
        table(sections::subscribers(sample, width)),
        table(sections::nodes(sample, width)),
        table(sections::topics(sample, width)),
    ]
}

fn title(sample: &Sample, width: usize) -> Line {
    let Sample { domain, interface, .. } = sample;
    let nodes = counted(sample.nodes.len() as u64, "node");
    let topics = counted(sample.topic_count, "topic");
    let mut text = format!("domain {domain} on {interface}: {nodes}, {topics}");
    if (sample.topics.len() as u64) < sample.topic_count {
        text += &format!(" ({} fetched)", sample.topics.len());
    }
    text += &format!(", {}", counted(sample.problems.len() as u64, "problem"));
    if sample.in_other_domains > 0 {
        text += &format!("; {} in other domains", counted(sample.in_other_domains as u64, "node"));
    }
    Line::new(&text, Style::Title, width)
}

/// Every section in full, for a pipe or a file.
pub fn report(sample: &Sample) -> String {
    let mut lines = vec![title(sample, usize::MAX)];
    for section in sections(sample, usize::MAX).into_iter().filter(|it| !it.rows.is_empty()) {
        lines.extend([Line::default()].into_iter().chain(section.heading).chain(section.rows));
    }
    lines.iter().map(|line| format!("{}\n", line.text())).collect()
}

/// Exactly `height` lines. A scroll beyond the end is brought back.
pub fn screen(
    sample: &Sample,
    position: &mut Position,
    (width, height): (usize, usize),
) -> Vec<Line> {
    let is_roomy = height >= ROOMY;
    let room = height.saturating_sub(1 + usize::from(is_roomy));
    let mut lines = vec![title(sample, width)];
    let mut keys = String::from("Tab: next view   q: quit");
    if let Some(why) = &sample.why_empty {
        lines.extend(paragraph(why, width));
    } else if let Some(tab) = position.tab.checked_sub(1) {
        let Section { heading, rows } = &sections(sample, width)[tab];
        let room = room.saturating_sub(heading.iter().len());
        position.scroll = position.scroll.min(rows.len().saturating_sub(room));
        let shown = rows.iter().skip(position.scroll).take(room);
        if rows.len() > room {
            keys = format!("{}-{} of {}", position.scroll + 1, position.scroll + room, rows.len());
            keys += "   arrows: scroll";
        }
        lines.extend(heading.iter().chain(shown).cloned());
    } else {
        lines.extend(overview(sections(sample, width).into(), room, is_roomy, width));
    }
    lines.resize(height - usize::from(is_roomy), Line::default());
    if is_roomy {
        let tab =
            |(at, name)| if at == position.tab { format!("[{name}]") } else { format!(" {name} ") };
        let tabs: String = TABS.iter().enumerate().map(tab).collect();
        lines.push(Line::new(&format!("{tabs}   {keys}"), Style::Heading, width));
    }
    lines
}

/// The lines are dealt to the sections one at a time, so that a long section cannot push the others
/// off the screen.
fn overview(mut sections: Vec<Section>, mut room: usize, spaced: bool, width: usize) -> Vec<Line> {
    sections.retain(|section| {
        let first_row = usize::from(spaced) + section.heading.iter().len() + 1;
        let is_shown = !section.rows.is_empty() && first_row <= room;
        room -= if is_shown { first_row } else { 0 };
        is_shown
    });
    let mut shares = vec![1; sections.len()];
    for _ in 0..room {
        let wanting =
            shares.iter_mut().zip(&sections).filter(|(share, it)| **share < it.rows.len());
        wanting.map(|(share, _)| share).min().into_iter().for_each(|share| *share += 1);
    }
    let mut lines = Vec::new();
    for (Section { heading, mut rows }, share) in sections.into_iter().zip(shares) {
        if rows.len() > share && share > 1 {
            let more = format!("and {} more", rows.len() - share + 1);
            rows[share - 1] = Line::new(&more, Style::Plain, width);
        }
        rows.truncate(share);
        lines.extend(spaced.then(Line::default).into_iter().chain(heading).chain(rows));
    }
    lines
}

/// A blank line, and then the text.
fn paragraph(text: &str, width: usize) -> impl Iterator<Item = Line> {
    let lines = [String::new()].into_iter().chain(wrap(text, width));
    lines.map(move |line| Line::new(&line, Style::Plain, width))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(lengths: &[usize], room: usize) -> Vec<String> {
        let line = |text: String| Line::new(&text, Style::Plain, 80);
        let section = |(nth, &rows)| Section {
            heading: Some(line(format!("{nth}"))),
            rows: (0..rows).map(|row| line(format!("{nth}.{row}"))).collect(),
        };
        let sections = lengths.iter().enumerate().map(section).collect();
        overview(sections, room, false, 80).iter().map(|line| line.text().into()).collect()
    }

    #[test]
    fn a_long_section_gets_what_the_short_ones_leave() {
        let lines = ["0", "0.0", "0.1", "and 98 more", "2", "2.0", "2.1"];
        assert_eq!(shown(&[100, 0, 2], 7), lines);
        assert_eq!(shown(&[100, 0, 2], 3), ["0", "0.0", "and 99 more"]);
        assert!((0..30).all(|room| shown(&[9, 1, 40], room).len() <= room));
    }
}
