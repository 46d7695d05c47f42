//! The ways in which a refused request can be made simpler.

use serde::{Deserialize, Serialize};

/// In the order in which they are tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fallback {
    SimpleMessages,
    /// Turns are added so that the user and the assistant take turns. This is apart from the first fallback
    /// because a model that sees many such turns starts to write them.
    Alternating,
    SimpleTools,
    NoImages,
    Prompt,
    NoSystem,
}

/// A set of fallbacks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fallbacks(u8);

impl Fallback {
    pub const ALL: [Self; 6] = [
        Self::SimpleMessages,
        Self::Alternating,
        Self::SimpleTools,
        Self::NoImages,
        Self::Prompt,
        Self::NoSystem,
    ];

    /// The name in logs and metrics.
    pub fn name(self) -> &'static str {
        match self {
            Self::SimpleMessages => "plain_messages",
            Self::Alternating => "alternating_roles",
            Self::SimpleTools => "plain_tools",
            Self::NoImages => "no_images",
            Self::Prompt => "prompt_mode",
            Self::NoSystem => "no_system_role",
        }
    }

    /// Whether it changes what the model reads so much that a guess is not enough to keep it.
    pub fn changes_prompt(self) -> bool {
        matches!(self, Self::NoImages | Self::Prompt | Self::NoSystem)
    }
}

impl Fallbacks {
    pub fn has(self, fallback: Fallback) -> bool {
        self.0 & (1 << fallback as u8) != 0
    }

    pub fn with(self, fallback: Fallback) -> Self {
        Self(self.0 | (1 << fallback as u8))
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn intersection(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Whether the conversation is written afresh, which the other changes to it build on.
    pub fn rewrites_messages(self) -> bool {
        [Fallback::SimpleMessages, Fallback::Alternating, Fallback::NoSystem]
            .into_iter()
            .any(|fallback| self.has(fallback))
    }
}
