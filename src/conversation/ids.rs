//! Ids from a seed that the caller gives, so that a turn can be replayed exactly.

#[derive(Clone, Debug)]
pub struct Ids(fastrand::Rng);

impl Ids {
    pub fn from_seed(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    /// A source that gives other ids than this one.
    pub fn fork(&mut self) -> Self {
        Self(self.0.fork())
    }

    /// Nine letters and digits: the only form that Mistral's validators take back in a history.
    pub fn short(&mut self) -> String {
        std::iter::repeat_with(|| self.0.alphanumeric()).take(9).collect()
    }

    pub fn prefixed(&mut self, prefix: &str) -> String {
        [prefix, &self.short(), &self.short()].concat()
    }
}
