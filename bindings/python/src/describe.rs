//! The node's reports, as the fields of the classes in `fanwire.reports`.

use fanwire::{
    InterfaceInfo, NodeId, NodeInfo, Notice, Outcome, RegionInfo, Settings, SubscriberStats,
    TopicInfo,
};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

pub type Fields<'py> = PyResult<Bound<'py, PyDict>>;

macro_rules! fields {
    ($py:expr, $($name:ident: $value:expr),+ $(,)?) => {{
        let fields = pyo3::types::PyDict::new($py);
        $(fields.set_item(stringify!($name), $value)?;)+
        Ok(fields)
    }};
}
pub(crate) use fields;

pub fn ids<'py>(py: Python<'py>, ids: &[NodeId]) -> PyResult<Bound<'py, PyTuple>> {
    PyTuple::new(py, ids.iter().map(NodeId::to_string))
}

pub fn interface(interface: &InterfaceInfo) -> (&str, String, bool) {
    (interface.name(), interface.address().to_string(), interface.is_host_only())
}

pub fn closed<'py>(py: Python<'py>, closed: &Outcome) -> Fields<'py> {
    fields!(py,
        left_behind: closed.left_behind,
        unconfirmed: ids(py, &closed.unconfirmed)?,
        discarded: closed.discarded,
    )
}

pub fn notice<'py>(py: Python<'py>, notice: &Notice) -> Fields<'py> {
    fields!(py, kind: notice.kind(), text: notice.to_string())
}

pub fn subscriber<'py>(py: Python<'py>, stats: &SubscriberStats) -> Fields<'py> {
    fields!(py,
        id: stats.id.to_string(),
        address: stats.address.to_string(),
        reception: stats.reception.to_string(),
        lag_packets: stats.lag_packets,
        naks: stats.naks,
        naks_refused: stats.naks_refused,
        requested_packets: stats.requested_packets,
        repair_packets: stats.repair_packets,
        round_trip: stats.round_trip.as_secs_f64(),
        held_back: stats.held_back.as_secs_f64(),
        left_behind: stats.left_behind,
    )
}

fn topic<'py>(py: Python<'py>, topic: &TopicInfo) -> Fields<'py> {
    fields!(py,
        name: &topic.name,
        published: topic.published,
        subscribers: ids(py, &topic.subscribers)?,
        subscriber_count: topic.subscriber_count,
        group: topic.group.map(|group| group.to_string()),
    )
}

fn region<'py>(py: Python<'py>, region: &RegionInfo) -> Fields<'py> {
    fields!(py,
        lane: region.lane,
        group: region.group.map(|group| group.to_string()),
        shared_memory: region.shared_memory,
        members: ids(py, &region.members)?,
    )
}

pub fn node<'py>(py: Python<'py>, node: &NodeInfo) -> Fields<'py> {
    fields!(py,
        id: node.id.to_string(),
        address: node.address.to_string(),
        domain: node.domain,
        name: &node.name,
        pid: node.pid,
        transport: node.transport.to_string(),
        topics: node.topics.iter().map(|it| topic(py, it)).collect::<PyResult<Vec<_>>>()?,
        patterns: PyTuple::new(py, &node.patterns)?,
        regions: node.regions.iter().map(|it| region(py, it)).collect::<PyResult<Vec<_>>>()?,
        complete: node.complete,
    )
}

/// Every setting.
#[pyfunction]
pub fn settings(py: Python<'_>) -> PyResult<Vec<Bound<'_, PyDict>>> {
    let describe = |setting: &fanwire::SettingInfo| {
        fields!(py,
            name: setting.name.replace('-', "_"),
            value_name: setting.value_name,
            default: setting.default,
            help: setting.help,
        )
    };
    Settings::catalog().iter().map(describe).collect()
}

/// What to write instead, if the pattern has another system's wildcard.
#[pyfunction]
pub fn wildcard_hint(pattern: &str) -> Option<String> {
    fanwire::wildcard_hint(pattern).map(|hint| hint.to_string())
}
