//! What lies between the hosts: packets on their way, links and rings.

use std::any::Any;
use std::net::{IpAddr, SocketAddr};

use fanwire_proto::{
    Dial, DialError, LinkId, Network, NodeId, RingOffer, RingReader, RingSize, RingWriter, Route,
    TransportIo, Via,
};

use super::ring::{Ring, Writer};
use super::vandal::Specimen;

/// What an attempt to connect is counted as.
const SYN: usize = 60;

#[derive(Debug)]
pub(super) enum Transit {
    Packet(Specimen),
    Ring(usize, LinkId, RingOffer, Box<dyn RingReader>),
    Hangup(usize, Via),
}

#[derive(Debug, Default)]
pub(super) struct Fabric {
    /// Each host's id and addresses.
    pub stations: Vec<(NodeId, [SocketAddr; 2])>,
    pub transits: Vec<Transit>,
    /// By id, until they break: the near and the far host. The ids of two ends differ in bit 0.
    links: Vec<Option<(Via, [usize; 2])>>,
    pub rings: Vec<Ring>,
}

impl Fabric {
    pub fn host_at(&self, ip: IpAddr) -> Option<usize> {
        self.stations.iter().position(|(_, both)| both.iter().any(|address| address.ip() == ip))
    }

    pub fn far_end(&self, link: LinkId, near: usize) -> Option<(Via, usize)> {
        let (via, [one, other]) = self.links[link.0 as usize]?;
        let far = LinkId(link.0 ^ 1);
        let via = if matches!(via, Via::Tcp(_)) { Via::Tcp(far) } else { Via::Local(far) };
        (one == near).then_some((via, other))
    }

    /// Tells each end of those links, apart from one host that knows already.
    pub fn hang_up(&mut self, is_chosen: impl Fn(usize, [usize; 2]) -> bool, knowing: usize) {
        for (id, link) in self.links.iter_mut().enumerate() {
            let broken = link.take_if(|(_, ends)| is_chosen(id, *ends));
            let told = broken.filter(|(_, [near, _])| *near != knowing);
            self.transits.extend(told.map(|(via, [near, _])| Transit::Hangup(near, via)));
        }
    }
}

/// The wire of one host, for one turn.
pub(super) struct Port<'a> {
    pub index: usize,
    pub fabric: &'a mut Fabric,
    pub groups: Vec<SocketAddr>,
    pub sent: Vec<(Network, Route, Vec<u8>)>,
}

impl TransportIo for Port<'_> {
    fn send(&mut self, route: Route, packets: &[&[u8]]) -> usize {
        self.sent.extend(packets.iter().map(|packet| (Network::A, route, packet.to_vec())));
        packets.len()
    }

    fn send_redundant(&mut self, route: Route, packets: &[&[u8]]) -> usize {
        self.sent.extend(packets.iter().map(|packet| (Network::B, route, packet.to_vec())));
        packets.len()
    }

    fn join(&mut self, group: SocketAddr) {
        self.groups.push(group);
    }

    fn leave(&mut self, group: SocketAddr) {
        let joined = self.groups.iter().position(|joined| *joined == group);
        self.groups.remove(joined.expect("it leaves a group that it has not joined"));
    }

    fn dial(&mut self, to: Dial) -> Result<LinkId, DialError> {
        let (via, far): (fn(LinkId) -> Via, _) = match to {
            Dial::Tcp(address) => (Via::Tcp, self.fabric.host_at(address.ip())),
            Dial::Local(id) => (Via::Local, self.fabric.stations.iter().position(|it| it.0 == id)),
        };
        let Some(far) = far else {
            let Dial::Tcp(address) = to else { return Err(DialError::NotHere) };
            self.sent.push((Network::A, Route::Unicast(address), vec![0; SYN]));
            return Err(DialError::Failed("it is refused".into()));
        };
        let id = self.fabric.links.len() as u64;
        self.fabric.links.push(Some((via(LinkId(id)), [self.index, far])));
        self.fabric.links.push(Some((via(LinkId(id + 1)), [far, self.index])));
        Ok(LinkId(id))
    }

    fn hang_up(&mut self, link: LinkId) {
        self.fabric.links[link.0 as usize] = None;
        self.fabric.hang_up(|id, _| id as u64 == link.0 ^ 1, usize::MAX);
    }

    fn open_ring(&mut self, _: RingSize, first: u64) -> Result<Box<dyn RingWriter>, String> {
        let writer = Writer::new(first);
        self.fabric.rings.push(writer.ring.clone());
        Ok(Box::new(writer))
    }

    fn share_ring(
        &mut self,
        ring: &mut dyn RingWriter,
        link: LinkId,
        offer: RingOffer,
        first: u64,
    ) -> Result<(), String> {
        let reader = (ring as &mut dyn Any).downcast_ref::<Writer>().unwrap().reader(first);
        let far = self.fabric.far_end(link, self.index);
        self.fabric
            .transits
            .extend(far.map(|(_, to)| Transit::Ring(to, LinkId(link.0 ^ 1), offer, reader)));
        Ok(())
    }
}
