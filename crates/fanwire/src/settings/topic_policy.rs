//! Works out a topic's policy: the node's settings, then the file's sections, then the call.

use fanwire_proto::{FlowPolicy, TopicPolicy};

use super::catalog::Settings;
use super::error::SettingError;
use super::kinds::choices::{Pace, TrafficClass};
use super::policy::{Given, Policy};
use super::sections::Section;

/// The `paced-by` that the protocol writes as an empty list.
const ANY_NAME: &str = "*";

impl Settings {
    /// Each setting that a call, a section, or a setting of the node gives for this topic.
    ///
    /// # Errors
    ///
    /// As for [`Node::publisher_with`](crate::Node::publisher_with).
    #[doc(hidden)]
    pub fn policy_for(&self, topic: &str, call: &Policy) -> Result<Policy, SettingError> {
        self.merge_policies(&self.sections.matching(topic), call)
    }

    /// The policy of a new topic, or `None` if nothing but the node's settings applies.
    pub(crate) fn topic_policy(
        &self,
        topic: &str,
        call: &Policy,
    ) -> Result<Option<TopicPolicy>, SettingError> {
        let sections = self.sections.matching(topic);
        if sections.is_empty() && call.is_empty() {
            return Ok(None);
        }
        Ok(Some(self.complete_policy(self.merge_policies(&sections, call)?)))
    }

    /// The policy of a topic that has none of its own.
    pub(crate) fn default_topic_policy(&self) -> TopicPolicy {
        self.complete_policy(Policy::new())
    }

    /// Refuses a call that gives an existing topic another value for one of its settings.
    pub(crate) fn check_unchanged(
        &self,
        topic: &str,
        existing: &TopicPolicy,
        call: &Policy,
    ) -> Result<(), SettingError> {
        call.check_values()?;
        let mut wanted = call.clone();
        wanted.data_limit.iter_mut().for_each(|limit| limit.value = self.own_limit(limit.value));
        wanted.paced_by.iter_mut().for_each(|names| names.value = as_written(&names.value));
        let existing = describe(existing);
        for &name in Policy::NAMES {
            let (Some(wanted), Some(held)) = (wanted.given(name), existing.given(name)) else {
                continue;
            };
            if wanted.value != held.value {
                let origin = self.origin_of(topic, name, &held.value);
                let reason = format!(
                    "the topic {topic:?} already has the {name} {} ({origin}), and keeps its first \
                     policy; give all its publishers the same one",
                    held.value
                );
                return Err(call.refuse(name, reason));
            }
        }
        Ok(())
    }

    /// Where an existing topic got a setting's value from.
    fn origin_of(&self, topic: &str, name: &str, value: &str) -> String {
        let inherited = self.policy_for(topic, &Policy::new()).unwrap_or_default();
        let is_inherited = (describe(&self.complete_policy(inherited.clone())).given(name))
            .is_some_and(|inherited| inherited.value == value);
        match inherited.given(name) {
            _ if !is_inherited => "from the call that first published it".into(),
            Some(given) => given.source.place(),
            None => "the default".into(),
        }
    }

    /// Refuses a node whose own `paced-by` and `pace` contradict each other.
    pub(super) fn check_node_policy(&self) -> Result<(), SettingError> {
        self.merge_policies(&[], &Policy::new()).map(drop)
    }

    /// Refuses a section that contradicts a wider section or the node's settings. This is for the
    /// file alone: a variable or a flag is compared only with the topics that are published.
    pub(super) fn check_sections(&self) -> Result<(), SettingError> {
        self.sections.patterns().try_for_each(|pattern| {
            self.merge_policies(&self.sections.covering(pattern), &Policy::new()).map(drop)
        })
    }

    /// The node's settings that were given, as a policy.
    fn node_policy(&self) -> Policy {
        fn given<T: Clone>(settings: &Settings, name: &str, value: &T) -> Option<Given<T>> {
            let source = settings.given.get(name)?.clone();
            Some(Given { value: value.clone(), source })
        }
        Policy {
            pace: given(self, "pace", &self.pace),
            max_stall: given(self, "max-stall", &self.max_stall),
            retain: given(self, "retain", &self.retain),
            data_limit: given(self, "data-limit", &self.data_limit),
            traffic_class: given(self, "traffic-class", &self.traffic_class),
            paced_by: given(self, "paced-by", &self.paced_by),
        }
    }

    /// `sections` has the widest first.
    fn merge_policies(&self, sections: &[&Section], call: &Policy) -> Result<Policy, SettingError> {
        call.check_values()?;
        let node = self.node_policy();
        let mut merged = node.clone();
        sections.iter().for_each(|section| merged.overlay(&section.policy));
        merged.overlay(call);

        let limit = merged.data_limit.as_ref().and_then(|limit| limit.value);
        if limit.zip(self.data_limit).is_some_and(|(limit, node_limit)| limit > node_limit) {
            let reason = format!(
                "the node's {}, over all topics; lower the topic's limit, or raise the node's",
                node.cite("data-limit")
            );
            return Err(merged.refuse("data-limit", reason));
        }
        if let (Some(pace), Some(paced_by)) = (&merged.pace, &merged.paced_by)
            && pace.value == Pace::Source
            && !names_every_node(&paced_by.value)
            && !pace_overrides_paced_by(&node, sections, call)
        {
            let reason = format!(
                "{}, under which no node holds a topic back; give the pace slowest or fastest \
                 beside paced-by, or remove it",
                merged.cite("pace")
            );
            return Err(merged.refuse("paced-by", reason));
        }
        Ok(merged)
    }

    /// Fills in what a policy leaves out from the node's settings.
    fn complete_policy(&self, policy: Policy) -> TopicPolicy {
        fn or<T: Clone>(given: Option<Given<T>>, default: &T) -> T {
            given.map_or_else(|| default.clone(), |given| given.value)
        }
        let (pace, mut paced_by) =
            (or(policy.pace, &self.pace), or(policy.paced_by, &self.paced_by));
        if pace == Pace::Source || names_every_node(&paced_by) {
            paced_by.clear();
        }
        let flow = FlowPolicy {
            pace: pace.to_protocol(),
            data_limit: self.own_limit(or(policy.data_limit, &None)),
            class: or(policy.traffic_class, &self.traffic_class).to_protocol(),
            paced_by,
        };
        let max_stall = or(policy.max_stall, &self.max_stall);
        TopicPolicy { flow, max_stall, retain: or(policy.retain, &self.retain) }
    }

    /// A topic's limit that equals the node's adds nothing, so it must not take the topic out of
    /// the others' order.
    fn own_limit(&self, limit: Option<u64>) -> Option<u64> {
        limit.filter(|_| limit != self.data_limit)
    }
}

fn names_every_node(paced_by: &[String]) -> bool {
    paced_by.is_empty() || paced_by.iter().any(|pattern| pattern == ANY_NAME)
}

/// One spelling for all the values of `paced-by` that mean the same.
fn as_written(paced_by: &[String]) -> Vec<String> {
    if names_every_node(paced_by) { vec![ANY_NAME.into()] } else { paced_by.to_vec() }
}

/// Whether the pace is given in a place that wins over the place of `paced-by`. The pace `source`
/// then replaces `paced-by`, and otherwise contradicts it.
fn pace_overrides_paced_by(node: &Policy, sections: &[&Section], call: &Policy) -> bool {
    if call.pace.is_some() || call.paced_by.is_some() {
        return call.paced_by.is_none();
    }
    let pace = sections.iter().rfind(|section| section.policy.pace.is_some());
    let paced_by = sections.iter().rfind(|section| section.policy.paced_by.is_some());
    match (pace, paced_by) {
        (Some(pace), Some(paced_by)) => pace.is_narrower_than(paced_by),
        (Some(_), None) => true,
        (None, Some(_)) => false,
        (None, None) => (node.pace.as_ref().zip(node.paced_by.as_ref()))
            .is_some_and(|(pace, paced_by)| pace.source.outranks(&paced_by.source)),
    }
}

/// The protocol's policy, with each of its settings given.
fn describe(policy: &TopicPolicy) -> Policy {
    let FlowPolicy { pace, data_limit, class, paced_by } = &policy.flow;
    Policy::new()
        .pace(Pace::from_protocol(*pace))
        .max_stall(policy.max_stall)
        .retain(policy.retain)
        .data_limit(*data_limit)
        .traffic_class(TrafficClass::from_protocol(*class))
        .paced_by(as_written(paced_by))
}

/// Converts between a setting's choices and the protocol's, which have the same names.
macro_rules! conversions {
    ($($type:ident: $($variant:ident)*;)*) => {$(
        impl $type {
            fn to_protocol(self) -> fanwire_proto::$type {
                match self {
                    $(Self::$variant => fanwire_proto::$type::$variant,)*
                }
            }

            fn from_protocol(choice: fanwire_proto::$type) -> Self {
                match choice {
                    $(fanwire_proto::$type::$variant => Self::$variant,)*
                }
            }
        }
    )*};
}

conversions! {
    Pace: Slowest Fastest Source;
    TrafficClass: Urgent Normal Bulk;
}
