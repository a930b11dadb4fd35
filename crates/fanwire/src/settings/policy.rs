//! The settings that can be given for one topic.

use std::fmt::Display;
use std::time::Duration;

use super::error::{Problem, SettingError, SettingSource};
use super::kinds::choices::{Pace, TrafficClass};
use super::kinds::node_names::NamePatterns;
use super::kinds::{BitRate, Count, Kind, MAX_STALL, OneOf, or_none};
use super::spelling::{canonical, misspelling_of};

/// A value, and where it was found.
#[derive(Clone, Debug)]
pub(super) struct Given<T> {
    pub value: T,
    pub source: SettingSource,
}

impl<T> Given<T> {
    pub fn by_call(value: T) -> Option<Self> {
        Some(Self { value, source: SettingSource::Call })
    }
}

macro_rules! policy {
    ($($name:literal, $field:ident: $type:ty = $kind:expr;)*) => {
        /// How a node treats one topic. For [`Node::publisher_with`](crate::Node::publisher_with)
        /// and [`Node::feed_with`](crate::Node::feed_with).
        ///
        /// ```
        /// use fanwire::{Node, Pace, Policy};
        ///
        /// let node = Node::new()?;
        /// let orders = node.publisher_with("orders", &Policy::new().max_stall(None))?;
        /// let lossy = Policy::new().pace(Pace::Source).set("data-limit", "100Mbit")?;
        /// let quotes = node.publisher_with("quotes", &lossy)?;
        /// # Ok::<(), fanwire::Error>(())
        /// ```
        ///
        /// What a policy leaves out comes from the `[[topic]]` sections of the settings file, or
        /// else from the node's setting of the same name. Values given to the typed methods are
        /// checked when the policy is used.
        ///
        /// A subscription gets a node's messages in the order of publishing across the topics that
        /// have the same pace, data limit, traffic class and `paced-by`.
        #[derive(Clone, Debug, Default)]
        pub struct Policy {
            $(pub(super) $field: Option<Given<$type>>,)*
        }

        impl Policy {
            /// The names of a policy's settings.
            pub const NAMES: &'static [&'static str] = &[$($name),*];

            /// Parses and stores a value. `name` is one of `NAMES`.
            fn store(&mut self, name: &str, text: &str, source: SettingSource) -> Result<(), String> {
                match name {
                    $($name => {
                        let value = $kind.parse(text)?;
                        $kind.check(&value)?;
                        self.$field = Some(Given { value, source });
                    })*
                    _ => {}
                }
                Ok(())
            }

            /// A setting's value as text, if the policy gives it.
            pub(super) fn given(&self, name: &str) -> Option<Given<String>> {
                match name {
                    $($name => {
                        let Given { value, source } = self.$field.as_ref()?;
                        Some(Given { value: $kind.show(value)?, source: source.clone() })
                    })*
                    _ => None,
                }
            }

            /// Checks what the typed methods could not.
            pub(super) fn check_values(&self) -> Result<(), SettingError> {
                $(if let Some(given) = &self.$field {
                    $kind.check(&given.value).map_err(|reason| self.refuse($name, reason))?;
                })*
                Ok(())
            }

            /// Takes each setting that `other` gives.
            pub(super) fn overlay(&mut self, other: &Policy) {
                $(if other.$field.is_some() {
                    self.$field.clone_from(&other.$field);
                })*
            }

            pub(crate) fn is_empty(&self) -> bool {
                $(self.$field.is_none())&&*
            }
        }
    };
}

policy! {
    "pace", pace: Pace = OneOf(Pace::CHOICES);
    "max-stall", max_stall: Option<Duration> = MAX_STALL;
    "retain", retain: u64 = Count;
    "data-limit", data_limit: Option<u64> = or_none(BitRate);
    "traffic-class", traffic_class: TrafficClass = OneOf(TrafficClass::CHOICES);
    "paced-by", paced_by: Vec<String> = NamePatterns;
}

impl Policy {
    /// A policy that gives no setting.
    pub fn new() -> Policy {
        Policy::default()
    }

    /// Who may hold the topic back.
    #[must_use]
    pub fn pace(self, pace: Pace) -> Policy {
        Policy { pace: Given::by_call(pace), ..self }
    }

    /// Leaves behind a subscriber that holds the topic back without progress for this long; `None`
    /// waits for ever.
    #[must_use]
    pub fn max_stall(self, max_stall: impl Into<Option<Duration>>) -> Policy {
        Policy { max_stall: Given::by_call(max_stall.into()), ..self }
    }

    /// Keeps the topic's last messages for late subscribers, within the node's `retain-bytes`.
    #[must_use]
    pub fn retain(self, messages: u64) -> Policy {
        Policy { retain: Given::by_call(messages), ..self }
    }

    /// The most bandwidth, in bits a second, for all the topics that have this limit and the same
    /// pace, traffic class and `paced-by`. The node's own limit applies as well, and `None` leaves
    /// only that.
    #[must_use]
    pub fn data_limit(self, bits_a_second: impl Into<Option<u64>>) -> Policy {
        Policy { data_limit: Given::by_call(bits_a_second.into()), ..self }
    }

    /// Which of the node's topics are sent first when they compete.
    #[must_use]
    pub fn traffic_class(self, class: TrafficClass) -> Policy {
        Policy { traffic_class: Given::by_call(class), ..self }
    }

    /// Lets only the nodes with these [names](crate::Settings::name) hold the topic back. `*`
    /// stands for any characters. Any other node loses what it cannot keep up with.
    #[must_use]
    pub fn paced_by(self, names: impl IntoIterator<Item = impl Into<String>>) -> Policy {
        Policy { paced_by: Given::by_call(NamePatterns::normalise(names)), ..self }
    }

    /// Sets a setting by name, from text such as `"250ms"`. Names take `-` or `_`.
    ///
    /// # Errors
    ///
    /// If a topic has no such setting, or it cannot have that value.
    pub fn set(mut self, name: &str, value: impl Display) -> Result<Policy, SettingError> {
        self.assign(name, &value.to_string(), SettingSource::Call)?;
        Ok(self)
    }

    /// A setting's value in a form that [`set`](Self::set) takes, or `None` if the policy leaves it
    /// out.
    ///
    /// # Errors
    ///
    /// If a topic has no such setting.
    pub fn get(&self, name: &str) -> Result<Option<String>, SettingError> {
        Ok(self.given(Self::find(name, &SettingSource::Call)?).map(|given| given.value))
    }

    /// The one of `NAMES` that `name` spells.
    pub(super) fn find(name: &str, source: &SettingSource) -> Result<&'static str, SettingError> {
        let (wanted, names) = (canonical(name), Self::NAMES.iter().copied());
        names.clone().find(|name| *name == wanted).ok_or_else(|| {
            let name = name.to_owned();
            let problem = match misspelling_of(&wanted, names, |name| name.len() / 4) {
                Some(near) => Problem::Misspelt { name, suggestion: near.into() },
                None => Problem::NotForTopics { name, known: Self::NAMES.join(", ") },
            };
            problem.at(source.clone())
        })
    }

    pub(super) fn assign(
        &mut self,
        name: &str,
        text: &str,
        source: SettingSource,
    ) -> Result<(), SettingError> {
        let name = Self::find(name, &source)?;
        self.store(name, text.trim(), source.clone())
            .map_err(|reason| Problem::Value { name, value: text.into(), reason }.at(source))
    }

    /// The error for one of the policy's settings, with its value and where it was found.
    pub(super) fn refuse(&self, name: &'static str, reason: String) -> SettingError {
        let Given { value, source } =
            self.given(name).unwrap_or(Given { value: String::new(), source: SettingSource::Call });
        Problem::Value { name, value, reason }.at(source)
    }

    /// A setting's value and where it was found, for an error about another setting.
    pub(super) fn cite(&self, name: &str) -> String {
        match self.given(name) {
            Some(Given { value, source }) => format!("{name} is {value} ({})", source.place()),
            None => format!("{name} is not given"),
        }
    }
}
