//! What ties a replica to its node and its application: two topics, a subscription and some
//! handles.

use std::time::Duration;

use fanwire_proto::{Node, NodeId, SubscriptionId, SubscriptionOptions, Time, TopicId, WhenFull};

use crate::base::RETAINED_BUFFER;
use crate::base::error::ServiceError;
use crate::wire::ReplicaMessage;

/// One binding of one object on one node. The node never uses the id again.
pub type ObjectId = SubscriptionId;

/// How a node binds an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BindOptions {
    /// If the object has no member, it begins here.
    pub create: bool,
    /// How long missing members and missing updates are remembered, and tombstones at least.
    pub retention: Duration,
}

#[derive(Debug)]
pub(super) struct ObjectBinding {
    /// The subscription to both topics.
    pub id: ObjectId,
    pub local_node: NodeId,
    pub options: BindOptions,
    /// The name of the topic of updates, by which direct messages name the object.
    pub topic_name: String,
    pub update_topic: TopicId,
    report_topic: TopicId,
    /// The application's `bind` calls that it has not undone.
    pub handles: usize,
    buffer: Vec<u8>,
}

impl ObjectBinding {
    pub fn open(
        real: Time,
        node: &mut Node,
        [updates, reports]: [String; 2],
        options: BindOptions,
    ) -> Result<Self, ServiceError> {
        let (update_topic, report_topic) = (
            node.publish_path().topic(real, &updates)?,
            node.publish_path().topic(real, &reports)?,
        );
        let id = node.subscribe(&[&updates, &reports], SubscriptionOptions::default());
        Ok(Self {
            id: id.ok_or(ServiceError::TooManyPatterns)?,
            local_node: node.id(),
            options,
            topic_name: updates,
            update_topic,
            report_topic,
            handles: 1,
            buffer: Vec::new(),
        })
    }

    pub fn is_bound(&self) -> bool {
        self.handles > 0
    }

    /// A number that is higher for each later binding of the node. It names the binding in a Leave.
    pub fn serial(&self) -> u64 {
        self.id.0
    }

    /// Where this binding's counters begin, so that they stay above those of earlier bindings.
    pub fn counter_base(&self) -> u64 {
        self.serial() << 32
    }

    pub fn publish(
        &mut self,
        node: &mut Node,
        message: &ReplicaMessage<'_>,
    ) -> Result<(), ServiceError> {
        let topic = match message {
            ReplicaMessage::Update { data, .. } => {
                let size = data.len();
                let reserved = self.buffer.try_reserve(size + ReplicaMessage::MAX_UPDATE_HEADER);
                reserved.or(Err(ServiceError::NoMemory { size }))?;
                self.update_topic
            }
            ReplicaMessage::Report(_) => self.report_topic,
        };
        message.encode(&mut self.buffer);
        let published = node.publish_path().publish(topic, &self.buffer, WhenFull::Refuse);
        let size = self.buffer.len();
        self.buffer.clear();
        self.buffer.shrink_to(RETAINED_BUFFER);
        published
            .map(|_| node.publish_path().flush())
            .map_err(|error| ServiceError::from_publish(error, size))
    }
}
