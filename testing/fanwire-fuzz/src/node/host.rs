//! One node with its application.

use std::net::SocketAddr;
use std::time::Duration;

use fanwire_proto::wire::DirectFragment;
use fanwire_proto::{
    Config, Delivery, Identity, Node, NodeId, Rng, Sink, StreamName, SubscriptionId,
    SubscriptionOptions, Time, WhenFull, is_reserved,
};
use fanwire_services::{
    self as services, LwwMap, ObjectId, ObjectState, ReplyPoll, RequestId, Services, StateMachine,
};

use super::vandal::{Origin, Specimen, Vandal};

const REMEMBERED: Duration = Duration::from_millis(400);

/// An application's object, which keeps its last update.
struct Latest(Vec<u8>);

impl StateMachine for Latest {
    fn snapshot(&self) -> Result<Vec<u8>, String> {
        Ok(self.0.clone())
    }

    fn restore(&mut self, snapshot: &[u8]) -> Result<(), String> {
        self.0 = snapshot.into();
        Ok(())
    }

    fn apply(&mut self, _: NodeId, update: &[u8]) -> Result<(), String> {
        self.restore(update)
    }
}

#[derive(Debug)]
pub struct Host {
    pub node: Node,
    pub(super) config: Config,
    pub(super) services: Services,
    pub(super) now: Time,
    pub(super) groups: Vec<SocketAddr>,
    /// It is to be run, whatever its deadline.
    pub(super) is_stirred: bool,
    pub(super) is_polling: bool,
    /// A bit for each of the next datagrams that are lost on their way here.
    pub(super) losses: u64,
    subscriptions: Vec<SubscriptionId>,
    desk: Option<SubscriptionId>,
    /// The map, and the application's own.
    objects: [Option<ObjectId>; 2],
    asks: Vec<RequestId>,
    is_closing: bool,
}

impl Host {
    pub(super) fn new(config: Config, rng: &mut Rng, now: Time) -> Self {
        let [id, salt, secret, seed] = [(); 4].map(|()| rng.next_u64());
        let node = Node::new(&config, Identity { id: id.into(), salt, secret, seed }, now);
        Self {
            services: Services::new(&config, node.budget(), 4096, now),
            node,
            config,
            now,
            groups: Vec::new(),
            is_stirred: true,
            is_polling: true,
            losses: 0,
            subscriptions: Vec::new(),
            desk: None,
            objects: [None; 2],
            asks: Vec::new(),
            is_closing: false,
        }
    }

    pub fn address(&self) -> SocketAddr {
        SocketAddr::new(self.config.interface, self.config.port)
    }

    pub fn publish(&mut self, topic: &str, size: usize) {
        self.is_stirred = true;
        if let Ok(topic) = self.node.topic(self.now, topic) {
            let _ = self.node.publish(topic, &vec![b'm'; size], WhenFull::Refuse);
            self.node.flush_now();
        }
    }

    pub fn subscribe(&mut self, pattern: &str, terms: SubscriptionOptions) {
        self.is_stirred = true;
        self.subscriptions.extend(self.node.subscribe(&[pattern], terms));
    }

    pub(super) fn unsubscribe(&mut self) {
        self.is_stirred = true;
        self.subscriptions.pop().into_iter().for_each(|last| self.node.unsubscribe(last));
    }

    pub(super) fn join_services(&mut self) {
        self.desk = self.services.respond(self.now, &mut self.node, "q").ok();
        self.rebind();
    }

    /// A member that binds anew has no state, and so is sent a snapshot.
    pub(super) fn rebind(&mut self) {
        let Self { services, node, .. } = self;
        let terms = services::BindOptions { create: true, retention: REMEMBERED };
        let contents = [
            ObjectState::Map(LwwMap::new(REMEMBERED)),
            ObjectState::Custom(Box::new(Latest(vec![]))),
        ];
        for (object, content) in self.objects.iter_mut().zip(contents) {
            drop(object.map(|object| services.unbind(node, object)));
            *object = services
                .bind((self.now, Duration::ZERO), node, "o", terms, &mut Some(content))
                .ok();
        }
        self.is_stirred = true;
    }

    pub(super) fn update(&mut self, key: &str, value: Option<&[u8]>) {
        let Self { services, node, .. } = self;
        let key = key.as_bytes();
        if let [Some(map), Some(object)] = self.objects {
            let _ = services.write_map((self.now, Duration::ZERO), node, map, (key, value));
            let _ = services.update(self.now, node, object, key);
        }
        self.is_stirred = true;
    }

    pub(super) fn ask(&mut self) {
        if let Ok(topic) = self.services.request_topic(self.now, &mut self.node, "q") {
            self.asks.extend(self.services.ask(self.now, &self.node, topic, b"?", REMEMBERED).ok());
        }
        self.is_stirred = true;
    }

    /// As `fanwire top` or `fanwire ls` would, and a watcher of views.
    pub fn look_around(&mut self, with_statistics: bool) {
        self.node.cut_survey_short();
        if with_statistics {
            self.node.start_sample(16)
        } else {
            self.node.start_survey()
        }
        self.node.watch(self.now, "a");
        self.is_stirred = true;
    }

    /// Works out all that a node shows to people, from whatever figures it has been told.
    pub(super) fn report(&mut self) {
        self.node.subscriber_stats();
        self.node.all_counters();
        self.node.cut_survey_short();
    }

    pub(super) fn close(&mut self) {
        self.services.close();
        (self.is_closing, self.is_stirred) = (true, true);
    }

    /// The application's part of a turn.
    pub(super) fn serve(&mut self) {
        let Self { services, node, .. } = self;
        while let Some(request) = self.desk.and_then(|desk| services.next_request(self.now, desk)) {
            match request.data.len() % 2 {
                0 => services.decline(request.token),
                _ => drop(services.reply(self.now, node, request.token, b"!")),
            }
        }
        for ask in self
            .asks
            .extract_if(.., |ask| matches!(services.next_reply(*ask), ReplyPoll::Ended(_)))
            .collect::<Vec<_>>()
        {
            services.forget(ask);
        }
        services.run(self.now, node);
        if self.is_closing && services.is_drained() {
            node.close(self.now);
        }
        while node.next_incident().is_some() || node.next_view().is_some() {}
    }

    pub(super) fn deadline(&self) -> Time {
        match self.node.closed() {
            Some(_) => Time::NEVER,
            None if self.is_stirred => Time::ZERO,
            None => self.node.deadline().min(self.services.deadline()),
        }
    }

    pub(super) fn with_queues<T>(
        &mut self,
        (index, vandal): (usize, &mut Vandal),
        call: impl FnOnce(&mut Node, &mut dyn Sink) -> T,
    ) -> T {
        let (services, now, is_polling) = (&mut self.services, self.now, self.is_polling);
        call(&mut self.node, &mut Queues { index, now, is_polling, services, vandal })
    }

    /// Hands the services a message, as if a lane had brought it.
    pub(super) fn take_message(&mut self, origin: &Origin, bytes: &[u8]) {
        give(&mut self.services, self.now, origin, bytes);
        self.is_stirred = true;
    }
}

fn give(services: &mut Services, now: Time, origin: &Origin, bytes: &[u8]) -> bool {
    match *origin {
        Origin::Letter { source } if !bytes.is_empty() => {
            services.take_direct(
                now,
                source,
                DirectFragment { total: bytes.len(), offset: 0, bytes },
            );
            true
        }
        Origin::Message { subscription, source, ref topic, seq } => {
            let stream = StreamName { subscription, source, topic };
            services.offer(now, stream, Delivery::Message { seq, data: bytes })
        }
        _ => true,
    }
}

struct Queues<'a> {
    index: usize,
    now: Time,
    is_polling: bool,
    services: &'a mut Services,
    vandal: &'a mut Vandal,
}

impl Queues<'_> {
    /// Returns whether the vandal has put another message in the place of this one.
    fn is_replaced(&mut self, origin: Origin, bytes: &[u8]) -> bool {
        let specimen = Specimen { to: self.index, origin, bytes: bytes.into() };
        let forged = self.vandal.see(&specimen);
        forged.map(|forged| give(self.services, self.now, &forged.origin, &forged.bytes)).is_some()
    }
}

impl Sink for Queues<'_> {
    fn offer(&mut self, stream: StreamName<'_>, delivery: Delivery<'_>) -> bool {
        match delivery {
            Delivery::Run(run) => assert_eq!(run.messages().count(), usize::from(run.count)),
            Delivery::Loss { first, last } => assert!(first <= last, "{delivery:?}"),
            _ => {}
        }
        if !is_reserved(stream.topic) {
            return self.is_polling;
        }
        if let Delivery::Run(run) = delivery {
            let StreamName { subscription, source, topic } = stream;
            let origin =
                Origin::Message { subscription, source, topic: topic.into(), seq: run.seq };
            if self.is_replaced(origin, run.messages().next().unwrap_or_default()) {
                return true;
            }
        }
        self.services.offer(self.now, stream, delivery)
    }

    fn consumed(&self, subscription: SubscriptionId) -> u64 {
        self.services.consumed(subscription)
    }

    fn take_direct(&mut self, source: NodeId, piece: DirectFragment<'_>) {
        let is_whole = piece.total == piece.bytes.len();
        if !(is_whole && self.is_replaced(Origin::Letter { source }, piece.bytes)) {
            self.services.take_direct(self.now, source, piece);
        }
    }
}
