//! What all streams share: cutting bytes into frames, decoding frames into events, and writing frames.

pub mod decoder;
pub mod framing;
pub mod surrogates;
pub mod template;
pub mod write;
