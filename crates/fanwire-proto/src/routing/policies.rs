//! The different policies among a publisher's topics, and the order groups that they form.

use crate::base::limits::MAX_POLICIES;
use crate::base::policy::{FlowPolicy, TopicPolicy};

pub(crate) type PolicyId = usize;

#[derive(Debug)]
pub(crate) struct Policies {
    /// Each policy with its order group. A group has the index of its first policy.
    list: Vec<(TopicPolicy, usize)>,
}

impl Policies {
    /// The policy of a topic that has none of its own.
    pub const NODE: PolicyId = 0;

    pub(super) fn new(node: TopicPolicy) -> Self {
        Self { list: vec![(node, Self::NODE)] }
    }

    pub fn get(&self, id: PolicyId) -> &TopicPolicy {
        &self.list[id].0
    }

    pub fn order_group(&self, id: PolicyId) -> usize {
        self.list[id].1
    }

    pub fn flow(&self, order_group: usize) -> &FlowPolicy {
        &self.get(order_group).flow
    }

    #[inline]
    pub(super) fn has_one_class(&self) -> bool {
        self.iter().all(|policy| policy.flow.class == self.flow(Self::NODE).class)
    }

    pub fn iter(&self) -> impl Iterator<Item = &TopicPolicy> {
        self.list.iter().map(|(policy, _)| policy)
    }

    /// `None` if the policy is new, and there are too many.
    pub(super) fn intern(&mut self, policy: &TopicPolicy) -> Option<PolicyId> {
        let known = self.iter().position(|known| known == policy);
        known.or_else(|| {
            let id = Some(self.list.len()).filter(|&id| id < MAX_POLICIES)?;
            let group = self.iter().position(|known| known.flow == policy.flow).unwrap_or(id);
            self.list.push((policy.clone(), group));
            Some(id)
        })
    }
}
