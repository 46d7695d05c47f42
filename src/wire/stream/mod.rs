//! What all streams share: cutting bytes into frames, repairing them, and writing frames.

pub mod framing;
pub mod surrogates;
pub mod template;
pub mod write;
