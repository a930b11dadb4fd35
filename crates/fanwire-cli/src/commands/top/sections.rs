//! What each table says.

use std::collections::{BTreeMap, BTreeSet};

use super::problem::short_id;
use super::sample::{NodeRates, NodeRow, Sample, SubscriberRates, SubscriberRow, TopicRow};
use crate::common::text::ColumnKind::{Name, Number, Word};
use crate::common::text::{Column, Line, Style, compact, compact_rate, percent, table, time};

fn or_dash(text: Option<String>) -> String {
    text.unwrap_or_else(|| "-".into())
}

fn style(is_named: bool) -> Style {
    if is_named { Style::Alarm } else { Style::Plain }
}

pub fn problems(sample: &Sample, width: usize) -> Vec<Line> {
    let texts = sample.problems.iter().map(|it| format!("{}: {}", it.kind.name(), it.text()));
    texts.map(|text| Line::new(&text, Style::Alarm, width)).collect()
}

pub fn nodes(sample: &Sample, width: usize) -> Vec<Line> {
    let named: BTreeSet<_> = sample.problems.iter().map(|problem| problem.node).collect();
    let column = |heading, shape, rank, cell: &dyn Fn(&NodeRow) -> String| {
        Column::new(heading, shape, rank, sample.nodes.iter().map(cell))
    };
    let per_second = |heading, rank, pick: fn(NodeRates) -> f64| {
        column(heading, Number(5), rank, &|row| or_dash(row.rates.map(pick).map(compact_rate)))
    };
    let lost = |row: &NodeRow| {
        or_dash(row.info.statistics.as_ref().map(|own| compact(own.counters.messages_lost as f64)))
    };
    let columns = vec![
        column("NODE", Word, 1, &|row| short_id(row.info.id)),
        column("NAME", Name, 3, &|row| row.info.name.clone()),
        column("PID", Number(0), 6, &|row| row.info.pid.to_string()),
        column("ADDRESS", Word, 0, &|row| row.info.address.to_string()),
        per_second("PUB/S", 2, |rates| rates.published),
        per_second("BYTES/S", 5, |rates| rates.bytes_sent),
        per_second("REPAIRS/S", 4, |rates| rates.repairs_sent),
        per_second("RECV/S", 2, |rates| rates.delivered),
        per_second("NAKS/S", 7, |rates| rates.naks_sent),
        per_second("LOST/S", 8, |rates| rates.lost),
        column("LOST", Number(5), 2, &lost),
    ];
    let styles: Vec<_> =
        sample.nodes.iter().map(|row| style(named.contains(&row.info.id))).collect();
    table(columns, &styles, width)
}

/// The subscribers with the gravest problems come first, so that a small screen shows them.
pub fn subscribers(sample: &Sample, width: usize) -> Vec<Line> {
    let gravest: BTreeMap<_, _> =
        sample.problems.iter().rev().map(|it| ((it.node, it.publisher), it.kind)).collect();
    let problem = |row: &SubscriberRow| gravest.get(&(row.stats.id, Some(row.publisher)));
    let is_named = |row: &SubscriberRow| problem(row).is_some();
    let mut rows: Vec<_> = sample.subscribers.iter().collect();
    rows.sort_by_key(|row| (!is_named(row), problem(row)));
    let column = |heading, shape, rank, cell: &dyn Fn(&SubscriberRow) -> String| {
        Column::new(heading, shape, rank, rows.iter().map(|row| cell(row)))
    };
    let recent = |heading, rank, cell: fn(SubscriberRates) -> String| {
        column(heading, Number(4), rank, &|row| or_dash(row.recent.map(cell)))
    };
    let columns = vec![
        column("SUBSCRIBER", Word, 0, &|row| row.address.to_string()),
        column("NODE", Word, 4, &|row| short_id(row.stats.id)),
        column("NAME", Name, 7, &|row| row.name.clone()),
        column("FROM", Word, 3, &|row| short_id(row.publisher)),
        column("TRANSPORT", Word, 2, &|row| row.stats.reception.to_string()),
        column("LAG", Number(5), 1, &|row| compact(row.stats.lag_packets as f64)),
        recent("LOSS", 1, |recent| percent(recent.loss)),
        recent("REPAIRS/S", 2, |recent| compact_rate(recent.repairs_per_second)),
        recent("HELD", 3, |recent| percent(recent.held)),
        column("RTT", Number(7), 5, &|row| time(row.stats.round_trip)),
        column("LEFT BEHIND", Number(0), 6, &|row| compact(row.stats.left_behind as f64)),
    ];
    table(columns, &rows.iter().map(|row| style(is_named(row))).collect::<Vec<_>>(), width)
}

pub fn topics(sample: &Sample, width: usize) -> Vec<Line> {
    let column = |heading, shape, rank, cell: fn(&TopicRow) -> String| {
        Column::new(heading, shape, rank, sample.topics.iter().map(cell))
    };
    let columns = vec![
        column("TOPIC", Name, 0, |row| row.info.name.clone()),
        column("FROM", Word, 2, |row| short_id(row.publisher)),
        column("PUB/S", Number(5), 1, |row| or_dash(row.per_second.map(compact_rate))),
        column("TOTAL", Number(5), 4, |row| compact(row.info.published as f64)),
        column("SUBSCRIBERS", Number(0), 3, |row| row.info.subscriber_count.to_string()),
        column("GROUP", Word, 5, |row| or_dash(row.info.group.map(|group| group.to_string()))),
    ];
    table(columns, &vec![Style::Plain; sample.topics.len()], width)
}
