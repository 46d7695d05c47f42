//! A turn as a file: its request, its settings and each round's reply. A turn is a pure function of these, so
//! playing them again gives what the client got.

mod file;
mod replay;

pub use file::SavedTurn;
pub use replay::Replay;
