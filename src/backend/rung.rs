//! The ways in which a refused request can be made plainer.

/// In the order in which they are tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rung {
    PlainMessages,
    /// Turns are added so that the user and the assistant take turns. This is apart from the first rung
    /// because a model that sees many such turns starts to write them.
    Alternating,
    PlainTools,
    Prompt,
    NoSystem,
}

/// A set of rungs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rungs(u8);

impl Rung {
    pub const ALL: [Self; 5] =
        [Self::PlainMessages, Self::Alternating, Self::PlainTools, Self::Prompt, Self::NoSystem];

    /// The name in logs and metrics.
    pub fn name(self) -> &'static str {
        match self {
            Self::PlainMessages => "plain_messages",
            Self::Alternating => "alternating_roles",
            Self::PlainTools => "plain_tools",
            Self::Prompt => "prompt_mode",
            Self::NoSystem => "no_system_role",
        }
    }

    /// Whether it changes what the model reads so much that a guess is not enough to keep it.
    pub fn is_drastic(self) -> bool {
        matches!(self, Self::Prompt | Self::NoSystem)
    }
}

impl Rungs {
    pub fn has(self, rung: Rung) -> bool {
        self.0 & (1 << rung as u8) != 0
    }

    pub fn with(self, rung: Rung) -> Self {
        Self(self.0 | (1 << rung as u8))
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
        [Rung::PlainMessages, Rung::Alternating, Rung::NoSystem].into_iter().any(|rung| self.has(rung))
    }
}
