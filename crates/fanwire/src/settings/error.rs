//! What is wrong with a setting, and where it was found.

use std::fmt;
use std::path::PathBuf;

/// A setting that cannot be used. It displays where the setting was found, the cause and the
/// remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{}", .0.0, .0.1)]
pub struct SettingError(Box<(SettingSource, Problem)>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum SettingSource {
    Call,
    Variable(String),
    File { path: PathBuf, line: usize },
}

impl fmt::Display for SettingSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            SettingSource::Call => Ok(()),
            SettingSource::Variable(name) => write!(f, "the variable {name}: "),
            SettingSource::File { path, line } => write!(f, "{}, line {line}: ", path.display()),
        }
    }
}

impl SettingSource {
    /// Where a second setting was given, for an error that names two.
    pub fn place(&self) -> String {
        match self {
            SettingSource::Call => "from a flag or a call".into(),
            SettingSource::Variable(name) => format!("from the variable {name}"),
            SettingSource::File { path, line } => format!("from {}, line {line}", path.display()),
        }
    }

    /// Whether a setting from here replaces one from `other`.
    pub fn outranks(&self, other: &Self) -> bool {
        matches!(
            (self, other),
            (Self::Call, Self::Variable(_) | Self::File { .. })
                | (Self::Variable(_), Self::File { .. })
        )
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Problem {
    #[error("there is no setting {name:?}; did you mean {suggestion}?")]
    Misspelt { name: String, suggestion: String },
    #[error("there is no setting {name:?}; the settings are {known}")]
    Unknown { name: String, known: String },
    #[error("a topic has no setting {name:?}; it has {known}, and the rest belong to the node")]
    NotForTopics { name: String, known: String },
    #[error("{name} cannot be {value:?}: {reason}")]
    Value { name: &'static str, value: String, reason: String },
    #[error("{name} is already set on line {first_line}; remove one of the two")]
    Repeated { name: &'static str, first_line: usize },
    #[error("{0}")]
    Syntax(String),
    #[error("cannot read the settings file {}: {cause}; name a readable TOML file", path.display())]
    Unreadable { path: PathBuf, cause: String },
}

impl Problem {
    pub fn at(self, source: SettingSource) -> SettingError {
        SettingError(Box::new((source, self)))
    }
}
