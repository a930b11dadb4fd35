//! The tables of a sample, on a screen of some size or on a page of any.

use super::sections;
use super::table::{Line, Tone};
use super::view::View;
use crate::terminal::counted;

pub const TABS: [&str; 5] = ["all", "problems", "subscribers", "nodes", "topics"];

/// Below this there is no room for blank lines, or for the keys.
const ROOMY: usize = 16;

/// Which of the [`TABS`] is shown, and from which row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place {
    pub tab: usize,
    pub scroll: usize,
}

struct Section {
    heading: Option<Line>,
    rows: Vec<Line>,
}

/// In the order of the tabs.
fn sections(view: &View, width: usize) -> [Section; 4] {
    let table = |mut rows: Vec<Line>| Section { heading: Some(rows.remove(0)), rows };
    [
        Section { heading: None, rows: sections::problems(view, width) },
        table(sections::subscribers(view, width)),
        table(sections::nodes(view, width)),
        table(sections::topics(view, width)),
    ]
}

fn title(view: &View, width: usize) -> Line {
    let View { domain, interface, .. } = view;
    let nodes = counted(view.nodes.len() as u64, "node");
    let topics = counted(view.topic_count, "topic");
    let mut text = format!("domain {domain} on {interface}: {nodes}, {topics}");
    if (view.topics.len() as u64) < view.topic_count {
        text += &format!(" ({} fetched)", view.topics.len());
    }
    text += &format!(", {}", counted(view.problems.len() as u64, "problem"));
    if view.strangers > 0 {
        text += &format!("; {} in other domains", counted(view.strangers as u64, "node"));
    }
    Line::new(&text, Tone::Title, width)
}

/// Everything, for a pipe or a file.
pub fn report(view: &View) -> String {
    let mut lines = vec![title(view, usize::MAX)];
    for section in sections(view, usize::MAX).into_iter().filter(|it| !it.rows.is_empty()) {
        lines.extend([Line::default()].into_iter().chain(section.heading).chain(section.rows));
    }
    lines.iter().map(|line| format!("{}\n", line.text())).collect()
}

/// Exactly `height` lines. A scroll beyond the end is brought back.
pub fn screen(view: &View, place: &mut Place, (width, height): (usize, usize)) -> Vec<Line> {
    let is_roomy = height >= ROOMY;
    let room = height.saturating_sub(1 + usize::from(is_roomy));
    let mut lines = vec![title(view, width)];
    let mut keys = String::from("Tab: next view   q: quit");
    if let Some(why) = &view.why_empty {
        lines.extend(wrap(why, width));
    } else if let Some(tab) = place.tab.checked_sub(1) {
        let Section { heading, rows } = &sections(view, width)[tab];
        let room = room.saturating_sub(heading.iter().len());
        place.scroll = place.scroll.min(rows.len().saturating_sub(room));
        let shown = rows.iter().skip(place.scroll).take(room);
        if rows.len() > room {
            keys = format!("{}-{} of {}", place.scroll + 1, place.scroll + room, rows.len());
            keys += "   arrows: scroll";
        }
        lines.extend(heading.iter().chain(shown).cloned());
    } else {
        lines.extend(overview(sections(view, width).into(), room, is_roomy, width));
    }
    lines.resize(height - usize::from(is_roomy), Line::default());
    if is_roomy {
        let tab =
            |(at, name)| if at == place.tab { format!("[{name}]") } else { format!(" {name} ") };
        let tabs: String = TABS.iter().enumerate().map(tab).collect();
        lines.push(Line::new(&format!("{tabs}   {keys}"), Tone::Heading, width));
    }
    lines
}

/// The sections take lines in turn, so that a long one cannot push the others off the screen.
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
            rows[share - 1] = Line::new(&more, Tone::Plain, width);
        }
        rows.truncate(share);
        lines.extend(spaced.then(Line::default).into_iter().chain(heading).chain(rows));
    }
    lines
}

fn wrap(text: &str, width: usize) -> Vec<Line> {
    let mut lines = vec![String::new(); 2];
    for word in text.split_inclusive(' ') {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() <= width => *line += word,
            _ => lines.push(word.into()),
        }
    }
    lines.iter().map(|line| Line::new(line.trim_end(), Tone::Plain, width)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(lengths: &[usize], room: usize) -> Vec<String> {
        let line = |text: String| Line::new(&text, Tone::Plain, 80);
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
