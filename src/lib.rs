//! Turns tool calls that a language model wrote as text into structured calls.
//!
//! The `toolcall-proxy` program does this between a client and an inference server. A program that
//! runs a model in its own process can use the same [`extract`] module directly.

pub mod extract;
mod json;
mod prompt;
mod turn;
mod wire;
