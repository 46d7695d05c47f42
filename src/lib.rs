//! Turns tool calls that a language model wrote as text into structured calls.
//!
//! The `toolcall-proxy` program does this between a client and an inference server. A program that
//! runs a model in its own process can use the same [`extract`] module directly.

mod backend;
mod cache;
mod cli;
mod config;
mod conversation;
pub mod extract;
mod hash;
mod json;
mod prompt;
mod proxy;
mod secret;
mod store;
mod text;
mod text_file;
mod turn;
mod web;
mod wildcard;
mod wire;
mod workers;

// The program's entry point, which is no part of the library's interface.
#[doc(hidden)]
pub use cli::run;

/// The settings of a property test. The seed is fixed, so that a run never fails by chance.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
