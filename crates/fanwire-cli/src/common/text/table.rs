//! Lines and columns that fit a width.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::escape;

const GAP: &str = "  ";

/// A name is cut down to this before a column is left out.
const SHORT_NAME: usize = 14;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Style {
    #[default]
    Plain,
    Title,
    Heading,
    Alarm,
}

/// A line of text, escaped whatever it was made from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Line {
    text: String,
    pub style: Style,
}

impl Line {
    pub fn new(text: &str, style: Style, width: usize) -> Self {
        Self { text: cut(&escape(text), width), style }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn width(&self) -> usize {
        self.text.width()
    }
}

fn cut(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.into();
    }
    let mut used = 1;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used <= width
    };
    let mut kept: String = text.chars().take_while(fits).collect();
    // Some sequences are wider than their characters.
    while kept.width() >= width && kept.pop().is_some() {}
    kept.extend((width > 0).then_some('…'));
    kept
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ColumnKind {
    /// Aligned left, and cut short if the table is too wide.
    Name,
    /// Aligned left, and never cut.
    Word,
    /// Aligned right in at least this width, so that a live table stays still as numbers change.
    Number(usize),
}

pub struct Column {
    heading: &'static str,
    kind: ColumnKind,
    /// The columns of the highest rank are the first to go.
    rank: u8,
    cells: Vec<String>,
    width: usize,
}

impl Column {
    pub fn new(
        heading: &'static str,
        kind: ColumnKind,
        rank: u8,
        cells: impl Iterator<Item = String>,
    ) -> Self {
        Self::with_cells(heading, kind, rank, cells.collect())
    }

    fn with_cells(heading: &'static str, kind: ColumnKind, rank: u8, cells: Vec<String>) -> Self {
        let cells: Vec<String> = cells.iter().map(|cell| escape(cell).into()).collect();
        let least = heading.len().max(if let ColumnKind::Number(width) = kind { width } else { 0 });
        let width = cells.iter().map(|cell| cell.width()).fold(least, usize::max);
        Self { heading, kind, rank, cells, width }
    }

    pub fn words(heading: &'static str, cells: impl Iterator<Item = String>) -> Self {
        Self::new(heading, ColumnKind::Word, 0, cells)
    }

    pub fn numbers(heading: &'static str, cells: impl Iterator<Item = String>) -> Self {
        Self::new(heading, ColumnKind::Number(0), 0, cells)
    }

    fn least_width(&self) -> usize {
        if self.kind == ColumnKind::Name { self.width.min(SHORT_NAME) } else { self.width }
    }

    fn pad(&self, text: &str) -> String {
        let text = cut(text, self.width);
        let space = " ".repeat(self.width - text.width());
        if matches!(self.kind, ColumnKind::Number(_)) { space + &text } else { text + &space }
    }
}

/// The heading, and a row for each of `styles`.
pub fn table(mut columns: Vec<Column>, styles: &[Style], width: usize) -> Vec<Line> {
    let needed = |columns: &[Column]| {
        columns.iter().map(|column| column.least_width() + GAP.len()).sum::<usize>() - GAP.len()
    };
    while columns.len() > 1 && needed(&columns) > width {
        let least_wanted = (0..columns.len()).max_by_key(|&at| columns[at].rank).unwrap_or(0);
        columns.remove(least_wanted);
    }
    let mut spare = width.saturating_sub(needed(&columns));
    for column in &mut columns {
        let extra = (column.width - column.least_width()).min(spare);
        (column.width, spare) = (column.least_width() + extra, spare - extra);
    }
    let line = |row: Option<usize>, style| {
        let cell =
            |column: &Column| column.pad(row.map_or(column.heading, |row| &column.cells[row]));
        Line::new(columns.iter().map(cell).collect::<Vec<_>>().join(GAP).trim_end(), style, width)
    };
    let rows = styles.iter().enumerate().map(|(row, style)| line(Some(row), *style));
    [line(None, Style::Heading)].into_iter().chain(rows).collect()
}

/// A table with no styles and no limit on its width, as text.
pub fn plain_table(columns: Vec<Column>) -> String {
    let styles = vec![Style::Plain; columns.first().map_or(0, |column| column.cells.len())];
    table(columns, &styles, usize::MAX).iter().map(|line| format!("{}\n", line.text())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(name: &str, width: usize) -> Vec<String> {
        let column = |heading, kind, rank, cell: &str| {
            Column::new(heading, kind, rank, [cell.to_owned()].into_iter())
        };
        let columns = vec![
            column("NAME", ColumnKind::Name, 0, name),
            column("PID", ColumnKind::Word, 2, "12345"),
            column("N", ColumnKind::Number(3), 1, "7"),
        ];
        table(columns, &[Style::Plain], width).iter().map(|line| line.text().into()).collect()
    }

    #[test]
    fn a_narrow_table_cuts_names_and_then_drops_its_least_wanted_column() {
        let name = "prices.XNAS.AAPL.bid";
        assert_eq!(lines(name, 80)[1], "prices.XNAS.AAPL.bid  12345    7");
        assert_eq!(
            lines(name, 28),
            ["NAME              PID      N", "prices.XNAS.AAP…  12345    7"]
        );
        assert_eq!(lines(name, 20)[1], "prices.XNAS.AA…    7");
    }

    #[test]
    fn no_name_passes_the_edge_or_drives_the_terminal() {
        for name in
            ["価格.東京証券取引所.株式会社", "\x1b[2J\u{202e}\n", "☺\u{fe0f}".repeat(12).as_str()]
        {
            for width in 0..50 {
                let is_safe = |line: &String| line.width() <= width && escape(line) == **line;
                assert!(lines(name, width).iter().all(is_safe), "{name:?} in {width}");
            }
        }
    }
}
