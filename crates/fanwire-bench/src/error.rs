use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use fanwire::NodeId;

use crate::limits::{MAX_IN_FLIGHT, MAX_RATE, MAX_TOPICS, NUMBERED_SIZE, TIMED_SIZE};

pub type Result<T> = std::result::Result<T, Error>;

/// Why a run gave no result.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Node(#[from] fanwire::Error),

    #[error(
        "a message holds at most {limit} bytes, not {0}; choose a smaller size",
        limit = fanwire::MAX_MESSAGE
    )]
    TooLarge(usize),

    #[error(
        "a message of {0} bytes has no room for its number and its send time, which a paced \
         stream needs; choose a size of {TIMED_SIZE} or more, or give no rate"
    )]
    TooSmallToTime(usize),

    #[error(
        "{0} messages a second cannot be scheduled; choose a rate from 1 to {MAX_RATE}, or give \
         none to run flat out"
    )]
    Rate(u64),

    #[error(
        "a message of {0} bytes has no room for its number, which raw UDP and overlapping round \
         trips need; choose a size of {NUMBERED_SIZE} or more"
    )]
    TooSmallToNumber(usize),

    #[error("{0} pings cannot be in flight; choose a number from 1 to {MAX_IN_FLIGHT}")]
    InFlight(usize),

    #[error("a stream cannot have {0} topics; choose a number from 1 to {MAX_TOPICS}")]
    Topics(usize),

    #[error(
        "this stream cannot have {wanted} audiences, as each needs a topic and a different set of \
         receivers; choose a number from 1 to {most}, or have more topics and receivers"
    )]
    Audiences { wanted: usize, most: usize },

    #[error(
        "raw UDP does not split messages, and with an MTU of {mtu} a datagram holds {limit} bytes, \
         not {size}; choose a smaller size, or a larger `mtu` if the interface has one"
    )]
    BeyondDatagram { size: usize, limit: usize, mtu: usize },

    #[error("raw UDP cannot travel by {0}; choose the transport unicast or multicast")]
    RawTransport(String),

    #[error(
        "`inject-loss` acts inside a node, so raw UDP would lose nothing; leave it out, and drop \
         packets with nftables or netem"
    )]
    RawInjectedLoss,

    #[error("raw UDP could not {action}: {source}; check the interface, its MTU and any firewall")]
    Raw { action: &'static str, source: io::Error },

    #[error("the run would measure nothing; choose a count and a duration above zero")]
    NothingToMeasure,

    #[error(
        "found {found} of {wanted} `{command}` in {waited:?}; start the other half with the same \
         domain and topic, and name an interface on both if it is on another host"
    )]
    NoPartner { command: &'static str, found: usize, wanted: usize, waited: Duration },

    #[error(
        "the run made no progress for {0:?}; check the other half and the network, or allow a \
         longer timeout"
    )]
    Stalled(Duration),

    #[error(
        "the other half (node {0}) left before the run was over; see what it printed, and run both \
         again"
    )]
    PartnerLeft(NodeId),

    #[error("interrupted before anything was measured")]
    Interrupted,

    #[error("core {cpu} is not available to this process; choose one of {allowed:?}")]
    NoSuchCpu { cpu: usize, allowed: Vec<usize> },

    #[error("{0}")]
    Priority(io::Error),

    #[error(
        "{rate} messages a second cannot be used with {receivers} receiving, as the cores must stay \
         mostly idle; choose a rate from 1 to {limit}"
    )]
    WakeRate { rate: u64, receivers: usize, limit: u64 },

    #[error("the receivers did not all join in {0:?}; run `fanwire doctor` to check multicast")]
    NoMulticast(Duration),

    #[error("cannot listen at {address}: {source}; choose another address or port of this host")]
    Listen { address: SocketAddr, source: io::Error },

    #[error(
        "a call to {server} failed: {source}; check that `fanwire bench tcp --serve` runs there"
    )]
    Call { server: SocketAddr, source: io::Error },

    #[error(
        "the simulation of {case} failed: {reason}; the link may be too slow for so many nodes, \
         and otherwise this is a bug in Fanwire"
    )]
    Simulation { case: String, reason: String },

    #[error("a child process ended before it was ready: {reason}")]
    ChildFailed { exit_code: Option<i32>, reason: String },

    #[error("could not {action}: {source}; check this process's limits (`ulimit -a`)")]
    System { action: &'static str, source: io::Error },
}

impl Error {
    pub(crate) fn raw(action: &'static str) -> impl FnOnce(io::Error) -> Error {
        move |source| Error::Raw { action, source }
    }

    pub(crate) fn system(action: &'static str) -> impl FnOnce(io::Error) -> Error {
        move |source| Error::System { action, source }
    }
}
