//! What is kept and told of turns: the log, the metrics, and the recent turns that the status page shows.

pub mod log;
pub mod metrics;
pub mod other_requests;
pub mod recent_turns;
